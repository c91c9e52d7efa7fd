package format

// View looks at a segment's metadata without joining it. Only Drop writes.
type View struct {
	r  *Meta
	id uint64

	Areas
}

// NewView returns a view of meta, which is as long as MetadataSize says.
func NewView(meta []byte, id Identity) View { return View{r: NewMeta(meta, id), id: id.ID} }

// View is for a peer that looks at the others.
func (r *Meta) View(areas Areas) View { return View{r: r, Areas: areas} }

// Problems returns the invariants that do not hold, at most 100. A peer that is
// at work, stopped, or dead and not yet recovered causes none.
func (v View) Problems() []string {
	// Some invariants hold only between calls, so they need a segment that nobody is in.
	before, empty := v.activity()
	problems := v.r.Check(v.Areas, empty)
	if after, stillEmpty := v.activity(); empty && (!stillEmpty || after != before) {
		return v.r.Check(v.Areas, false)
	}
	return problems
}

// activity returns a sum that moves whenever a peer leaves, and whether none is attached.
func (v View) activity() (work uint64, empty bool) {
	empty = true
	for i := range v.r.Header.Slots {
		s := &v.r.Header.Slots[i]
		work += s.Work.Load()
		empty = empty && !s.Occupied()
	}
	return work, empty
}

// Tally counts blocks, and the bytes that were asked for in them.
type Tally struct{ Buffers, Bytes int64 }

// Add counts one block.
func (t *Tally) Add(size int) {
	t.Buffers++
	t.Bytes += int64(size)
}

// PeerUsage is an occupied slot. Its lock says whether the peer is alive.
type PeerUsage struct {
	Slot   int
	PID    int // as the peer knew itself, in its own PID namespace
	UID    uint32
	Label  string // empty in format 1, which has no UID either
	Waits  []Wait // a dead peer's stay until their lease ends
	Held   Tally  // by it alone
	Shared Tally  // that it has a hold on, perhaps with others
}

// Usage is what a segment holds.
type Usage struct {
	Live, Transit  Tally // Live includes Transit, and neither has the transfers that have expired
	CommittedBytes int64
	Recoveries     int64
	Expiries       int64 // also of transfers that no peer has freed yet
	Peers          []PeerUsage
}

// Usage walks the segment.
func (v View) Usage() Usage {
	r := v.r
	usage := Usage{
		CommittedBytes: int64(r.Backed.Count(0, r.NumUnits())) << UnitShift,
		Recoveries:     int64(r.Header.Recoveries.Load()),
	}
	usage.Expiries = int64(r.Header.Expiries.Load())
	peers := make([]PeerUsage, MaxPeers)
	usage.Expiries += r.liveBlocks(func(w BlockWord, size int) {
		usage.Live.Add(size)
		switch w.State() {
		case BlockHeld, blockMarked, blockWithheld:
			peers[w.Peer()].Held.Add(size)
		case BlockTransit:
			usage.Transit.Add(size)
		}
	})
	records := r.Records()
	for i := range records {
		if rec := &records[i]; rec.Load().State() == RecordOpen {
			holders := rec.HolderSet()
			for peer := holders.NextSet(0, MaxPeers); peer < MaxPeers; peer = holders.NextSet(peer+1, MaxPeers) {
				peers[peer].Shared.Add(int(min(rec.Size.Load(), uint64(r.Size()))))
			}
		}
	}
	for i, peer := range peers {
		if pid := r.Header.Slots[i].PID.Load(); pid != 0 {
			peer.Slot, peer.PID, peer.UID = i, int(pid), uint32(r.Header.Slots[i].UID.Load())
			peer.Label, peer.Waits = r.Header.Info[i].Label(), v.waitsOf(i)
			usage.Peers = append(usage.Peers, peer)
		}
	}
	return usage
}

// Stretch is one part of a map of the data.
type Stretch struct {
	Size int64
	Used int64 // by live blocks, at their rounded sizes
}

// Space says where a segment's data is in use. A span without a live block is
// free even if a peer caches it, since an allocation that needs it takes it back.
type Space struct {
	FreeBytes      int64 // outside the spans that have a live block
	LargestFreeRun int64
	Map            []Stretch // whole units, and all as long as the first but for the last
}

// Space walks the segment, and maps it in at most the given number of stretches.
func (v View) Space(stretches int) Space {
	var space Space
	size := v.r.Size()
	step := ((size>>UnitShift-1)/max(stretches, 1) + 1) << UnitShift
	for at := 0; at < size; at += step {
		space.Map = append(space.Map, Stretch{Size: int64(min(step, size-at))})
	}
	space.FreeBytes, space.LargestFreeRun = v.r.FreeSpace(func(int) bool { return false })
	taken := 0 // where the last span ends
	for s := range v.r.Spans() {
		// Spans read at different moments can overlap, and the segment can grow.
		if !s.HasBlocks() || s.Start() < taken || s.Start()+s.Units()<<UnitShift > size {
			continue
		}
		taken = s.Start() + s.Units()<<UnitShift
		for offset, e := range s.Blocks() {
			if w := e.Load(); !w.Live() || e.expired(w) {
				continue
			}
			for end := offset + s.BlockSize(); offset < end; {
				n := min(end-offset, step-offset%step)
				space.Map[offset/step].Used += int64(n)
				offset += n
			}
		}
	}
	return space
}

// FreeSpace returns the bytes outside the spans that have a live block, and the longest run of them.
// A block does not count if ignore says so of its offset.
func (r *Meta) FreeSpace(ignore func(offset int) bool) (free, largestRun int64) {
	taken := 0 // where the last such span ends
	freeUpTo := func(offset int) {
		free += int64(offset - taken)
		largestRun = max(largestRun, int64(offset-taken))
	}
	for s := range r.Spans() {
		if !s.HasBlocks() || s.Start() < taken {
			continue
		}
		for offset, e := range s.Blocks() {
			if w := e.Load(); w.Live() && !e.expired(w) && !ignore(offset) {
				freeUpTo(s.Start())
				taken = s.Start() + s.Units()<<UnitShift
				break
			}
		}
	}
	freeUpTo(r.Size())
	return free, largestRun
}

// CountBlocks counts the blocks that a caller holds or has transferred, and those of them that are in transit.
func (r *Meta) CountBlocks() (live, transit Tally) {
	r.liveBlocks(func(w BlockWord, size int) {
		if w.State() != blockWithheld {
			live.Add(size)
		}
		if w.State() == BlockTransit {
			transit.Add(size)
		}
	})
	return live, transit
}

// liveBlocks visits them, and only counts the transfers that have expired.
func (r *Meta) liveBlocks(visit func(w BlockWord, size int)) (expired int64) {
	for s := range r.BlockSpans() {
		for _, e := range s.Blocks() {
			if w := e.Load(); e.expired(w) {
				expired++
			} else if w.Live() {
				visit(w, s.SizeOf(e.LoadNote()))
			}
		}
	}
	return expired
}
