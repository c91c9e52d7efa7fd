package format

import "math/bits"

// All names are in one list, in the order of their keys. A bucket is a node of that list too,
// and only a shortcut into it: bucket b has the key that is b with its bits reversed. So
// more buckets divide the list more finely, and no entry ever moves (Shalev and Shavit's split order).

// A Link is a node's state and its successor.
type Link struct{ cell Cell }

func (l *Link) Load() LinkWord           { return LinkWord(l.cell.Load()) }
func (l *Link) Store(w LinkWord)         { l.cell.Store(uint64(w)) }
func (l *Link) CAS(old, w LinkWord) bool { return l.cell.CAS(uint64(old), uint64(w)) }

// LinkWord has 2 bits of state, 9 of peer, 21 for the next node, and 32 of version. The
// list starts at node 0, so as a successor that means the end.
type LinkWord uint64

const (
	NodeUnused  LinkWord = iota
	NodeClaimed          // by the peer, which may have linked it
	NodeLinked
	NodeRemoved // by the peer, and perhaps still linked; its successor is final

	linkPeerShift    = 2
	nextShift        = 11
	linkVersionShift = 32
)

func (w LinkWord) State() LinkWord { return w % (1 << linkPeerShift) }
func (w LinkWord) Peer() int       { return int(w >> linkPeerShift & peerMask) }
func (w LinkWord) Next() int       { return int(uint32(w) >> nextShift) }

// Owned reports whether w.Peer() has more to do to the node.
func (w LinkWord) Owned() bool { return w.State() == NodeClaimed || w.State() == NodeRemoved }

// Then returns the word that follows w.
func (w LinkWord) Then(state LinkWord, peer, next int) LinkWord {
	return (w>>linkVersionShift+1)<<linkVersionShift | LinkWord(next)<<nextShift | LinkWord(peer)<<linkPeerShift | state
}

// To returns the word that follows w, of a node that is in the list.
func (w LinkWord) To(next int) LinkWord { return w.Then(NodeLinked, 0, next) }

// BucketOf returns the bucket that would be nearest before a key.
func (a *NameArea) BucketOf(key uint64) int { return int(bits.Reverse64(key)) & (len(a.Buckets()) - 1) }

// Node returns a node's link and key, or nil if no node has the number.
func (a *NameArea) Node(id int) (*Link, uint64) {
	entries := a.Entries()
	switch i := id - FirstEntry; {
	case uint(i) < uint(len(entries)):
		return &entries[i].Link, entries[i].Key.Load()
	case id < BucketsFor(len(entries)):
		return &a.Bucket[id], bits.Reverse64(uint64(id))
	}
	return nil, 0
}

// A Cursor is a place in the list. Whatever is read from its node counts only if Valid is
// true afterwards: a node cannot leave the list, and be used again, unless the anchor changes.
type Cursor struct {
	Anchor *Link    // of the last node before this one that is not removed
	Seen   LinkWord // the anchor's word

	Node int // 0 at the end
	Word LinkWord
	Key  uint64
}

func (c Cursor) Valid() bool { return c.Anchor.Load() == c.Seen }

// Entry returns the index of the cursor's entry, if it is at one.
func (c Cursor) Entry() (i int, ok bool) { return c.Node - FirstEntry, c.Node >= FirstEntry }

// Seek returns the first node with a key of at least from for which stop is true, or the end.
// With unlink, it takes the removed nodes before that out of the list; without, it only reads.
//
// After another peer's change it starts again, from the last key that it gave to stop.
func (a *NameArea) Seek(from uint64, unlink bool, stop func(Cursor) bool) (Cursor, error) {
restart:
	c, ties := a.start(from), 0
	for c.Node = c.Seen.Next(); ; c.Node = c.Word.Next() {
		link, sound := a.visit(&c, &ties)
		switch {
		case !c.Valid():
			goto restart
		case !sound:
			return c, Damaged("the list of names is broken at node %d: remove the segment with mpoolctl rm", c.Node)
		case c.Node != 0 && c.Word.State() == NodeRemoved:
			continue
		case unlink && c.Seen.Next() != c.Node:
			if !c.Anchor.CAS(c.Seen, c.Seen.To(c.Node)) {
				goto restart
			}
			c.Seen = c.Seen.To(c.Node)
		}
		if c.Node == 0 || c.Key >= from && stop(c) {
			if !c.Valid() {
				goto restart
			}
			return c, nil
		}
		from, c.Anchor, c.Seen = max(from, c.Key), link, c.Word
	}
}

// start returns a cursor whose anchor is the nearest bucket before key that is in the list.
func (a *NameArea) start(key uint64) Cursor {
	b := a.BucketOf(key)
	for b != 0 && a.Bucket[b].Load().State() != NodeLinked {
		b &^= 1 << (bits.Len(uint(b)) - 1)
	}
	return Cursor{Anchor: &a.Bucket[b], Seen: a.Bucket[b].Load(), Key: bits.Reverse64(uint64(b))}
}

// visit reads c's node, and reports whether the list could have it after c's key. Ties counts
// the nodes in a row with one key, which is how a loop shows.
func (a *NameArea) visit(c *Cursor, ties *int) (link *Link, sound bool) {
	if c.Node == 0 {
		return nil, true
	}
	before := c.Key
	if link, c.Key = a.Node(c.Node); link == nil {
		return nil, false
	}
	if *ties++; c.Key > before {
		*ties = 0
	}
	c.Word = link.Load()
	if i, ok := c.Entry(); ok && NeedsTail(a.Entry[i].nameSize(), a.Entry[i].HeaderSize()) && !a.Tailed.Has(i/TailGroup) {
		return link, false
	}
	return link, c.Key >= before && *ties <= len(a.Entries()) && c.Word.State() != NodeUnused
}
