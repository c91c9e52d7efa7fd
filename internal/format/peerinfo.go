package format

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
)

const (
	// MaxLabel is the most bytes in a peer's label.
	MaxLabel = 63
	// MaxWaits is how many waits a peer can show, besides that for room.
	MaxWaits = 8

	// WaitLease is how long a peer's waits are shown unless it renews them. Those of a stopped peer then end.
	WaitLease = time.Second
)

// PeerInfo is what a slot's peer tells the tools about itself. No peer depends on it.
type PeerInfo struct {
	label [1 + MaxLabel]byte // a length and that many bytes
	Waits [MaxWaits]Cell     // each a WaitWord, or 0
}

// SetLabel comes before the slot's PID is set.
func (i *PeerInfo) SetLabel(label string) { i.label[0] = byte(copy(i.label[1:], label)) }

// Label is safe to print, whatever is stored.
func (i *PeerInfo) Label() string { return CleanLabel(string(i.label[1:][:i.label[0]&MaxLabel])) }

// CleanLabel replaces what cannot be printed, and cuts the text to a label's length.
func CleanLabel(text string) string {
	text = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, strings.ToValidUTF8(text, "?"))
	return strings.ToValidUTF8(text[:min(len(text), MaxLabel)], "")
}

// DescribePeer names a slot's peer in a message.
func (r *Meta) DescribePeer(slot int) string {
	return fmt.Sprintf("peer %q (process %d)", r.Header.Info[slot].Label(), r.Header.Slots[slot].PID.Load())
}

// A WaitKind is what a peer waits for. Those that say most about a full pool come first.
type WaitKind uint8

const (
	ForRoom      WaitKind = iota // in the pool; the slot has this one, and no WaitWord
	ForBudget                    // room in a budget, or in its quota
	ForQueueRoom                 // to send
	ForAck                       // a receiver has too many messages that it has not acknowledged
	ForLoad
	ForMessage
)

// String is the kind's name in JSON and metrics.
func (k WaitKind) String() string {
	return [...]string{"room", "budget", "queue_room", "ack", "load", "message"}[k]
}

// A WaitWord has the index of a queue or a name's entry in bits 0-23, and a WaitKind in 24-31.
// The high half is the queue's generation, or that half of the name's key.
type WaitWord uint64

const (
	waitKindShift = 24
	waitIndexMask = 1<<waitKindShift - 1
)

// QueueWait returns the word for a wait in a queue.
func QueueWait(kind WaitKind, ref QueueRef) WaitWord {
	return WaitWord(ref) | WaitWord(kind)<<waitKindShift
}

// LoadWait returns the word for a wait until the load in entry i ends.
func (a *NameArea) LoadWait(i int) WaitWord {
	return WaitWord(a.Entry[i].Key.Load()>>32<<32) | WaitWord(ForLoad)<<waitKindShift | WaitWord(i)
}

// BudgetWait is the word for a wait in any budget.
const BudgetWait = WaitWord(ForBudget) << waitKindShift

func (w WaitWord) Kind() WaitKind { return WaitKind(w >> waitKindShift) }

// A Wait is one thing that a peer is waiting for.
type Wait struct {
	Kind   WaitKind
	Name   string // of the queue, or the one that is being loaded
	Wanted Tally  // of room
}

// waitsOf returns those whose leases run, by kind and name.
func (v View) waitsOf(slot int) (waits []Wait) {
	s, now := &v.r.Header.Slots[slot], UnixMilli()
	// A place in line ends soon after a look is due, which a peer on a busy machine may miss.
	const grace, longestPlace = WaitLease, 15 * time.Second
	runs := func(lease *Cell, early, late time.Duration) bool {
		left := int64(lease.Load()) - now
		return -late.Milliseconds() < left && left <= early.Milliseconds()
	}
	if wanted := (Tally{int64(s.Waiters.Load()), int64(s.Wanted.Load())}); runs(&s.Lease, longestPlace, grace) && wanted.Buffers > 0 {
		waits = append(waits, Wait{Kind: ForRoom, Wanted: wanted})
	}
	if !runs(&s.WaitsUntil, WaitLease+grace, 0) {
		return waits
	}
	for i := range MaxWaits {
		w := WaitWord(v.r.Header.Info[slot].Waits[i].Load())
		if name, ok := v.nameOf(w); ok {
			waits = append(waits, Wait{Kind: w.Kind(), Name: name})
		}
	}
	slices.SortFunc(waits, func(a, b Wait) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
	return slices.Compact(waits) // the peer may have been moving one
}

// nameOf reports false if the queue or the load has ended.
func (v View) nameOf(w WaitWord) (string, bool) {
	switch i := int(w & waitIndexMask); w.Kind() {
	case ForQueueRoom, ForAck, ForMessage:
		if ref := QueueRef(w>>32<<32) | QueueRef(i); v.Queues != nil {
			if q := v.Queues.Resolve(ref); q != nil {
				name := q.Name.String()
				return name, q.Is(ref)
			}
		}
	case ForBudget:
		return "", w == BudgetWait
	case ForLoad:
		if v.Names != nil && i < len(v.Names.Entries()) {
			name := v.Names.NameOf(i)
			return name, v.Names.LoadWait(i) == w && v.Names.Hash(name)>>32 == uint64(w>>32)
		}
	default:
	}
	return "", false
}
