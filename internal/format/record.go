package format

func (r *Record) HolderSet() Bitmap { return r.Holders[:] }

// Names reports whether the record describes this block.
func (r *Record) Names(offset int, w BlockWord) bool {
	return BlockWord(r.Word.Load()) == w && r.Offset.Load() == uint64(offset)
}

// HeldOnlyBy reports whether no peer but the given one holds the block.
func (r *Record) HeldOnlyBy(peer int) bool {
	set := r.HolderSet()
	return set.NextSet(0, peer) == peer && set.NextSet(peer+1, MaxPeers) == MaxPeers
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
