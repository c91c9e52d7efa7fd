package names

import "github.com/mcapool/mcapool/internal/format"

// Recover ends what the given peers were doing to the buckets and the entries in [from, to), and
// reports whether there are no more. The caller holds their slots' locks, and has repaired
// the records. It can be killed and run again.
func (a *Area) Recover(gone func(peer int) bool, from, to int) (done bool) {
	buckets, entries := a.Buckets(), a.Entries()
	for i := from; i < min(to, len(buckets)); i++ {
		if w := buckets[i].Load(); w.State() == format.NodeClaimed && gone(w.Peer()) && a.neverLinked(i, w) {
			buckets[i].Store(w.Then(format.NodeUnused, 0, 0))
		}
		if i < len(entries) {
			a.recoverEntry(i, gone)
		}
	}
	return to >= len(buckets)
}

func (a *Area) recoverEntry(i int, gone func(peer int) bool) {
	e := &a.Entry[i]
	switch w := e.Link.Load(); {
	case !w.Owned() || !gone(w.Peer()):
	case w.State() == format.NodeRemoved:
		a.finishRemoval(i)
	case a.neverLinked(format.FirstEntry+i, w):
		a.Release(i)
	}
	for {
		w := e.Link.Load()
		if loader, loading := e.Loader(); w.State() != format.NodeLinked || !loading || !gone(loader) || a.remove(i, w, loader) {
			return
		}
	}
}

// neverLinked reports whether a dead peer's claimed node, with the word w, was never in the list.
// If it is there, it marks it as linked.
func (a *Area) neverLinked(id int, w format.LinkWord) bool {
	link, key := a.Node(id)
	c, err := a.Seek(key, false, func(c format.Cursor) bool { return c.Node == id || c.Key > key })
	if err == nil && c.Node == id {
		link.CAS(w, w.To(w.Next()))
	}
	return err == nil && link.Load() == w // whoever removed it would have changed its word
}
