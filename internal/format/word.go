package format

import (
	"math/bits"
	"time"
)

// The words of blocks, units and records begin alike: 3 bits of state, then 9 bits of peer.
const (
	stateMask = 1<<peerShift - 1
	peerShift = 3
	peerMask  = MaxPeers - 1
)

// BlockWord continues with 4 bits of alignment, 8 of class and 40 of generation.
// The peer is the owner, or in transit the sender. The alignment is set only while live.
type BlockWord uint64

const (
	blockClosed BlockWord = iota // in no span
	BlockFree
	BlockHeld
	BlockShared
	BlockTransit
	blockMarked                 // held, and a pin of the holder's may reach it
	blockWithheld               // freed, and kept by that peer until its pins end
	BlockImport   BlockWord = 7 // never stored: marks the Buffer of an imported hold

	// BlockCached is a free block that only one P of a private heap may take.
	BlockCached = BlockFree | cachedBit
	cachedBit   = 1 << peerShift

	// BlockQueued is a block whose only hold is one message. It has no record.
	BlockQueued = BlockShared | 1<<peerShift

	// FirstUse is the generation's lowest bit. It is set in a new span's blocks until they are first freed.
	FirstUse BlockWord = 1 << generationShift

	alignShift      = 12
	blockClassShift = 16
	generationShift = 24
)

func (w BlockWord) State() BlockWord { return w & stateMask }
func (w BlockWord) Peer() int        { return int(w >> peerShift & peerMask) }
func (w BlockWord) Align() int       { return MinAlign << (w >> alignShift & 15) }
func (w BlockWord) Class() Class     { return Class(w >> blockClassShift) }
func (w BlockWord) Live() bool       { return w.State() >= BlockHeld }

// Available reports whether anybody may take the block.
func (w BlockWord) Available() bool { return w.As(BlockFree) == w }

// Cached reports whether a block that is free is BlockCached.
func (w BlockWord) Cached() bool { return w&cachedBit != 0 }

// Queued reports whether the block is BlockQueued.
func (w BlockWord) Queued() bool { return w.As(BlockQueued) == w }

// Loan returns the word of a Buffer that rests on a message with the stamp w. Lender is not 0.
func (w BlockWord) Loan(lender int, ticket uint64) BlockWord {
	return w.As(BlockImport | BlockWord(lender)<<peerShift).InGeneration(ticket)
}

// Lender returns what Loan was given, or 0 if w is the word of no loan.
func (w BlockWord) Lender() (lender int, ticket uint64) {
	if w.State() != BlockImport {
		return 0, 0
	}
	return w.Peer(), uint64(w >> generationShift)
}

// Unused reports whether the block is neither live nor cached.
func (w BlockWord) Unused() bool { return !w.Live() && !w.Cached() }

// Owned reports whether the block is w.Peer()'s alone.
func (w BlockWord) Owned() bool {
	return w.State() == BlockHeld || w.State() == blockMarked || w.State() == blockWithheld
}

// Next returns w in the following even generation.
func (w BlockWord) Next() BlockWord { return (w | FirstUse) + FirstUse }

// Freed returns what w becomes when its last hold ends.
func (w BlockWord) Freed() BlockWord {
	const low = 1<<blockClassShift - 1
	return (w | FirstUse | low) + (FirstUse - low + BlockFree)
}

// As returns w in another state, which may carry a peer.
func (w BlockWord) As(state BlockWord) BlockWord { return w&^(1<<alignShift-1) | state }

func (w BlockWord) InClass(c Class) BlockWord {
	return w&^(0xff<<blockClassShift) | BlockWord(c)<<blockClassShift
}

// InGeneration returns w with another generation, modulo 2^40.
func (w BlockWord) InGeneration(n uint64) BlockWord {
	return w&(1<<generationShift-1) | BlockWord(n)<<generationShift
}

// SameUse reports whether two words have the same class and generation.
func (w BlockWord) SameUse(v BlockWord) bool { return w>>blockClassShift == v>>blockClassShift }

// Marked returns the word of w's block once it is marked. An import's word, which no
// block has, stays as it is.
func (w BlockWord) Marked() BlockWord {
	if w.State() != BlockHeld {
		return w
	}
	return w&^stateMask | blockMarked
}

func (w BlockWord) Withheld() BlockWord { return w&^stateMask | blockWithheld }

// CASMarked replaces the word of a block that is held as w, if it is marked.
func (e *Entry) CASMarked(w, to BlockWord) bool {
	return w.State() == BlockHeld && e.Load() == w.Marked() && e.CAS(w.Marked(), to)
}

// AlignBits returns the part of a word that Align reads.
func AlignBits(align int) BlockWord {
	return BlockWord(bits.Len(uint(align-1)/MinAlign)) << alignShift
}

// SentBy and HeldBy are states for As.
func SentBy(peer int) BlockWord { return BlockTransit | BlockWord(peer)<<peerShift }
func HeldBy(peer int) BlockWord { return BlockHeld | BlockWord(peer)<<peerShift }

// UnitWord continues with 8 bits of class, 25 of count and 19 of version. A head
// counts its span's units, and a tail the units back to its head.
type UnitWord uint64

const (
	UnitVacant UnitWord = iota
	UnitClaimed
	UnitBusy
	unitOpen
	UnitTail

	unitClassShift   = 12
	countShift       = 20
	unitVersionShift = 45
)

func (w UnitWord) State() UnitWord { return w & stateMask }
func (w UnitWord) Peer() int       { return int(w >> peerShift & peerMask) }
func (w UnitWord) class() Class    { return Class(w >> unitClassShift) }
func (w UnitWord) Count() int      { return int(w & (1<<unitVersionShift - 1) >> countShift) }

// Then returns the word that follows w.
func (w UnitWord) Then(state UnitWord, peer int, c Class, count int) UnitWord {
	return (w>>unitVersionShift+1)<<unitVersionShift |
		UnitWord(count)<<countShift | UnitWord(c)<<unitClassShift | UnitWord(peer)<<peerShift | state
}

// RecordWord continues with 52 bits of version.
type RecordWord uint64

const (
	RecordUnused RecordWord = iota
	RecordOwned
	RecordOpen

	recordVersionShift = 12
)

func (w RecordWord) State() RecordWord { return w & stateMask }
func (w RecordWord) Peer() int         { return int(w >> peerShift & peerMask) }

// Then returns the word that follows w.
func (w RecordWord) Then(state RecordWord, peer int) RecordWord {
	return (w>>recordVersionShift+1)<<recordVersionShift | RecordWord(peer)<<peerShift | state
}

// SenderWord says who transferred a block, and when: 2 bits of state, 1 that is
// set if the transfer must never be taken back, 22 of PID and 39 of Unix time in
// milliseconds. It means something only while its block is in transit.
type SenderWord uint64

const (
	SenderAttached SenderWord = iota // it still has the slot that the block's word names
	SenderLeft
	SenderKilled // or it exited without Finalize

	senderStateMask = 3
	senderKeeps     = 4
	senderPIDShift  = 3
	sentShift       = 25
)

// NewSender returns the word of an attached sender, without a time.
func NewSender(pid int, keeps bool) SenderWord {
	w := SenderWord(pid) << senderPIDShift
	if keeps {
		w |= senderKeeps
	}
	return w
}

// Orphaned reports whether a full pool may take the transfer back.
func (w SenderWord) Orphaned() bool { return w&(senderStateMask|senderKeeps) == SenderKilled }

func (w SenderWord) state() SenderWord { return w & senderStateMask }
func (w SenderWord) pid() int          { return int(w & (1<<sentShift - 1) >> senderPIDShift) }

func sentAt(unixMilli int64) SenderWord { return SenderWord(unixMilli) << sentShift }

// Age is 0 if the clock has been set back since.
func (w SenderWord) Age(now time.Time) time.Duration {
	return time.Duration(max(int64(sentAt(now.UnixMilli())-w&^(1<<sentShift-1))>>sentShift, 0)) * time.Millisecond
}
