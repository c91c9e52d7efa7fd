package heap

// View looks at a segment's metadata without joining it. Only Drop writes.
type View struct {
	r  *region
	id uint64
}

// NewView returns a view of meta, which is as long as MetadataSize says.
func NewView(meta []byte, id Identity) View { return View{newRegion(meta, id.Size), id.ID} }

// Problems returns the invariants that do not hold, at most 100. A peer that is
// at work, stopped, or dead and not yet recovered causes none.
func (v View) Problems() []string {
	// Some invariants hold only between calls, so they need a segment that nobody is in.
	before, empty := v.activity()
	problems := v.r.check(empty)
	if after, stillEmpty := v.activity(); empty && (!stillEmpty || after != before) {
		return v.r.check(false)
	}
	return problems
}

// activity returns a sum that moves whenever a peer leaves, and whether none is attached.
func (v View) activity() (work uint64, empty bool) {
	empty = true
	for i := range v.r.header.slots {
		s := &v.r.header.slots[i]
		work += s.work.load()
		empty = empty && !s.occupied()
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

// Peer is an occupied slot. Its lock says whether the peer is alive.
type Peer struct {
	Slot   int
	PID    int   // as the peer knew itself, in its own PID namespace
	Held   Tally // by it alone
	Shared Tally // that it has a hold on, perhaps with others
}

// Usage is what a segment holds.
type Usage struct {
	Live, Transit  Tally // Live includes Transit, and neither has the transfers that have expired
	CommittedBytes int64
	Recoveries     int64
	Expiries       int64 // also of transfers that no peer has freed yet
	Peers          []Peer
}

// Usage walks the segment.
func (v View) Usage() Usage {
	r := v.r
	usage := Usage{
		CommittedBytes: int64(r.backed.count(0, len(r.units))) << unitShift,
		Recoveries:     int64(r.header.recoveries.load()),
	}
	usage.Expiries = int64(r.header.expiries.load())
	peers := make([]Peer, MaxPeers)
	usage.Expiries += r.liveBlocks(func(w blockWord, size int) {
		usage.Live.Add(size)
		switch w.state() {
		case blockHeld, blockMarked, blockWithheld:
			peers[w.peer()].Held.Add(size)
		case blockTransit:
			usage.Transit.Add(size)
		}
	})
	records := r.records()
	for i := range records {
		if rec := &records[i]; rec.load().state() == recordOpen {
			holders := rec.holderSet()
			for peer := holders.nextSet(0, MaxPeers); peer < MaxPeers; peer = holders.nextSet(peer+1, MaxPeers) {
				peers[peer].Shared.Add(int(min(rec.size.load(), uint64(r.size()))))
			}
		}
	}
	for i, peer := range peers {
		if pid := r.header.slots[i].pid.load(); pid != 0 {
			peer.Slot, peer.PID = i, int(pid)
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
	size := v.r.size()
	step := ((len(v.r.units)-1)/max(stretches, 1) + 1) << unitShift
	for at := 0; at < size; at += step {
		space.Map = append(space.Map, Stretch{Size: int64(min(step, size-at))})
	}
	taken := 0 // where the last span with a live block ends
	freeUpTo := func(offset int) {
		space.FreeBytes += int64(offset - taken)
		space.LargestFreeRun = max(space.LargestFreeRun, int64(offset-taken))
	}
	for s := range v.r.spans() {
		// Spans read at different moments can overlap.
		if !s.cut() || s.start() < taken {
			continue
		}
		for offset, e := range s.blocks() {
			if w := e.load(); !w.live() || e.expired(w) {
				continue
			}
			if taken <= s.start() {
				freeUpTo(s.start())
				taken = s.start() + s.units()<<unitShift
			}
			for end := offset + s.blockSize(); offset < end; {
				n := min(end-offset, step-offset%step)
				space.Map[offset/step].Used += int64(n)
				offset += n
			}
		}
	}
	freeUpTo(size)
	return space
}
