package names

import "github.com/mcapool/mcapool/internal/format"

// Lookup is Find, after linking the name's bucket if nobody has.
func (a *Area) Lookup(name string, unlink bool) (format.Cursor, int, error) {
	key := a.Hash(name)
	if b := a.BucketOf(key); b != 0 && a.Bucket[b].Load().State() == format.NodeUnused {
		if err := a.linkBucket(b); err != nil {
			return format.Cursor{}, -1, err
		}
	}
	return a.Find(name, key, unlink)
}

// linkBucket leaves the bucket to another peer that has claimed it. Searches start further back meanwhile.
func (a *Area) linkBucket(b int) error {
	link, key := a.Node(b)
	if w := link.Load(); w.State() != format.NodeUnused || !link.CAS(w, w.Then(format.NodeClaimed, a.Slot, 0)) {
		return nil
	}
	for {
		c, err := a.Seek(key, true, func(format.Cursor) bool { return true })
		if err == nil && c.Node == b {
			err = format.Damaged("bucket %d of the names is in their list, and marked as unused: remove the segment with mpoolctl rm", b)
		}
		if err != nil {
			link.Store(link.Load().Then(format.NodeUnused, 0, 0))
			return err
		}
		if a.link(link, c.Node, c.Anchor, c.Seen, c.Seen.To(b)) {
			return nil
		}
	}
}

// link points a claimed node at next, and puts it in the list by changing another link from old to w.
func (a *Area) link(node *format.Link, next int, from *format.Link, old, w format.LinkWord) bool {
	claimed := node.Load().Then(format.NodeClaimed, a.Slot, next)
	node.Store(claimed)
	if !from.CAS(old, w) {
		return false
	}
	node.CAS(claimed, claimed.To(next)) // or else another peer has already changed it
	return true
}

// Insert puts a claimed entry in the list, or releases it. Replaces says whether it takes the
// place of the name's entry, which is nil if there is none.
func (a *Area) Insert(i int, name string, replaces func(*format.NameEntry) bool) (inserted bool, err error) {
	node, id := &a.Entry[i].Link, format.FirstEntry+i
	for {
		c, old, err := a.Lookup(name, true)
		if old == i {
			err = format.Damaged("entry %d of the names is in their list, and marked as unused: remove the segment with mpoolctl rm", i)
		}
		switch {
		case err != nil:
			a.Release(i)
			return false, err
		case old < 0 && !replaces(nil):
			a.Release(i)
			return false, nil
		case old < 0:
			if a.link(node, c.Node, c.Anchor, c.Seen, c.Seen.To(id)) {
				return true, nil
			}
		case replaces(&a.Entry[old]):
			if a.link(node, c.Word.Next(), &a.Entry[old].Link, c.Word, c.Word.Then(format.NodeRemoved, a.Slot, id)) {
				a.finishRemoval(old)
				return true, nil
			}
		case c.Valid():
			a.Release(i)
			return false, nil
		}
	}
}

// Remove removes a name's entry if it matches, and reports whether it did.
func (a *Area) Remove(name string, matches func(*format.NameEntry) bool) (bool, error) {
	for {
		c, i, err := a.Lookup(name, false)
		switch {
		case i < 0:
			return false, err
		case matches(&a.Entry[i]):
			if a.remove(i, c.Word, a.Slot) {
				return true, nil
			}
		case c.Valid():
			return false, nil
		}
	}
}

// remove removes, in peer's name, an entry that is in the list with the word w.
func (a *Area) remove(i int, w format.LinkWord, peer int) bool {
	removed := a.Entry[i].Link.CAS(w, w.Then(format.NodeRemoved, peer, w.Next()))
	if removed {
		a.finishRemoval(i)
	}
	return removed
}

// finishRemoval keeps the entry if damage is in the way, since the list may still have it.
// The removal stands, and the next search there reports the damage.
func (a *Area) finishRemoval(i int) {
	key := a.Entry[i].Key.Load()
	_, loading := a.Entry[i].Loader()
	if _, err := a.Seek(key, true, func(c format.Cursor) bool { return c.Key > key }); err == nil {
		a.Release(i)
	}
	if loading {
		a.wakeWaiters()
	}
}
