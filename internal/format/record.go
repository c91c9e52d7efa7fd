package format

func (r *Record) HolderSet() Bitmap { return r.Holders[:] }

// Names reports whether the record describes this block.
func (r *Record) Names(offset int, w BlockWord) bool {
	return BlockWord(r.Word.Load()) == w && r.Offset.Load() == uint64(offset)
}

// Unheld reports whether no peer, message or name holds the block. The counts are read last,
// since a peer adds to them before it leaves the holders.
func (r *Record) Unheld() bool {
	return r.HolderSet().NextSet(0, MaxPeers) == MaxPeers && r.idle()
}

func (r *Record) idle() bool { return r.Messages.Load().Idle() && r.Stored.Load().Idle() }

// HeldOnlyBy reports whether no message or name holds the block, and no peer but the given one.
func (r *Record) HeldOnlyBy(peer int) bool {
	set := r.HolderSet()
	return set.NextSet(0, peer) == peer && set.NextSet(peer+1, MaxPeers) == MaxPeers && r.idle()
}

// Own takes an open record in peer's name, if ready holds for one version of it.
func (r *Record) Own(peer int, ready func() bool) bool {
	for {
		w := r.Load()
		if w.State() != RecordOpen || !ready() {
			return false
		}
		if r.CAS(w, w.Then(RecordOwned, peer)) {
			return true
		}
	}
}

// Discard makes an owned record unused. The word goes first, so that it is never
// seen beside another block's offset.
func (r *Record) Discard() {
	r.Word.Store(0)
	r.Control.Store(uint64(r.Load().Then(RecordUnused, 0)))
}
