package heap

// This file is the stored format, version 2, as docs/format.md describes it.
// Segments outlive releases: any change here needs a new version.

import (
	"time"
	"unsafe"
)

const (
	unitShift = 16
	// UnitSize is the grain of a region.
	UnitSize = 1 << unitShift
	// MaxAlign is the greatest alignment. Every region starts at a multiple of it.
	MaxAlign = 2 << 20
	// MaxRegion bounds a region, and with it a block and a shared pool.
	MaxRegion = 1 << offsetBits
	// MaxPeers is the number of slots in a segment.
	MaxPeers = 512

	offsetBits = 40
	minAlign   = 64
)

// header starts the metadata. The gaps keep busy words off each other's cache lines.
type header struct {
	identity [identitySize]byte // see identity.go
	phase    cell               // a Phase
	punches  cell               // advances before pages are released
	_        [6]cell

	bell cell // a futex; odd while somebody sleeps on it
	_    [7]cell

	releases cell // advances after units become vacant
	_        [7]cell

	slotsUsed   cell // no slot at or past this has been occupied
	recordsUsed cell // records below this are backed
	earliest    cell // no transfer expires before this tick; 0 if none expires
	recoveries  cell
	expiries    cell // transfers that were freed without being imported
	lastImport  cell // Unix time in seconds
	_           [2]cell

	offers [256]cell // by class; advances after a bit is set in its room bitmap
	_      [216]cell

	slots [MaxPeers]slot
}

type slot struct {
	pid   cell // nonzero from joining until all is given back; the value is only for display
	work  cell // odd while the peer keeps free memory from the others
	pulse cell // advances during long work
	// What the peer has taken off everybody's list, for others to do if it stops.
	sweeping cell // one more than the unit whose dirty bit it has cleared, or 0
	expiring cell // nonzero while it rebuilds header.earliest

	vigil cell // a robust futex: a thread id while the peer is surely alive
	_     [2]cell
}

// entry describes one block. Its place follows from the block's class and offset.
type entry struct {
	word cell   // a blockWord
	note uint64 // written by the holder: size mod 2^32, and a transfer's deadline above that
}

// record lists the holders of a shared block.
type record struct {
	control cell // a recordWord
	offset  cell
	word    cell // the block's word while it is shared; 0 in an unused record
	size    cell
	holders [MaxPeers / 64]cell
}

// The three kinds of word begin alike: 3 bits of state, then 9 bits of peer.
const (
	stateMask = 1<<peerShift - 1
	peerShift = 3
	peerMask  = MaxPeers - 1
)

// blockWord continues with 4 bits of alignment, 8 of class and 40 of generation.
// The peer is the owner, or in transit the sender. The alignment is set only while live.
type blockWord uint64

const (
	blockClosed blockWord = iota // in no span
	blockFree
	blockHeld
	blockShared
	blockTransit
	blockMarked                 // held, and a pin of the holder's may reach it
	blockWithheld               // freed, and kept by that peer until its pins end
	blockImport   blockWord = 7 // never stored: marks the Buffer of an imported hold

	alignShift      = 12
	blockClassShift = 16
	generationShift = 24
)

func (w blockWord) state() blockWord { return w & stateMask }
func (w blockWord) peer() int        { return int(w >> peerShift & peerMask) }
func (w blockWord) align() int       { return minAlign << (w >> alignShift & 15) }
func (w blockWord) class() class     { return class(w >> blockClassShift) }
func (w blockWord) live() bool       { return w.state() >= blockHeld }

// owned reports whether the block is w.peer()'s alone.
func (w blockWord) owned() bool {
	return w.state() == blockHeld || w.state() == blockMarked || w.state() == blockWithheld
}

// next returns w in the following generation.
func (w blockWord) next() blockWord { return w + 1<<generationShift }

// freed returns what w becomes when its last hold ends.
func (w blockWord) freed() blockWord { return w.next()&^(1<<blockClassShift-1) | blockFree }

// as returns w in another state, which may carry a peer.
func (w blockWord) as(state blockWord) blockWord { return w&^(1<<alignShift-1) | state }

func (w blockWord) inClass(c class) blockWord {
	return w&^(0xff<<blockClassShift) | blockWord(c)<<blockClassShift
}

func heldBy(peer int) blockWord { return blockHeld | blockWord(peer)<<peerShift }

// unitWord continues with 8 bits of class, 25 of count and 19 of version. A head
// counts its span's units, and a tail the units back to its head.
type unitWord uint64

const (
	unitVacant unitWord = iota
	unitClaimed
	unitBusy
	unitOpen
	unitTail

	unitClassShift   = 12
	countShift       = 20
	unitVersionShift = 45
)

func (w unitWord) state() unitWord { return w & stateMask }
func (w unitWord) peer() int       { return int(w >> peerShift & peerMask) }
func (w unitWord) class() class    { return class(w >> unitClassShift) }
func (w unitWord) count() int      { return int(w & (1<<unitVersionShift - 1) >> countShift) }

// then returns the word that follows w.
func (w unitWord) then(state unitWord, peer int, c class, count int) unitWord {
	return (w>>unitVersionShift+1)<<unitVersionShift |
		unitWord(count)<<countShift | unitWord(c)<<unitClassShift | unitWord(peer)<<peerShift | state
}

// recordWord continues with 52 bits of version.
type recordWord uint64

const (
	recordUnused recordWord = iota
	recordOwned
	recordOpen

	recordVersionShift = 12
)

func (w recordWord) state() recordWord { return w & stateMask }
func (w recordWord) peer() int         { return int(w >> peerShift & peerMask) }

// then returns the word that follows w.
func (w recordWord) then(state recordWord, peer int) recordWord {
	return (w>>recordVersionShift+1)<<recordVersionShift | recordWord(peer)<<peerShift | state
}

// senderWord says who transferred a block, and when: 2 bits of state, 1 that is
// set if the transfer must never be taken back, 22 of PID and 39 of Unix time in
// milliseconds. It means something only while its block is in transit.
type senderWord uint64

const (
	senderAttached senderWord = iota // it still has the slot that the block's word names
	senderLeft
	senderKilled

	senderStateMask = 3
	senderKeeps     = 4
	senderPIDShift  = 3
	sentShift       = 25
)

func (w senderWord) state() senderWord { return w & senderStateMask }
func (w senderWord) pid() int          { return int(w & (1<<sentShift - 1) >> senderPIDShift) }

func sentAt(t time.Time) senderWord { return senderWord(t.UnixMilli()) << sentShift }

// age is 0 if the clock has been set back since.
func (w senderWord) age(now time.Time) time.Duration {
	return time.Duration(max(int64(sentAt(now)-w&^(1<<sentShift-1))>>sentShift, 0)) * time.Millisecond
}

// There are three tables of entries, so that large blocks do not pay for the
// many entries that small ones need. tableShift gives log2 of the entries per unit.
const (
	largeTable  = iota // blocks of 4 KiB and more
	mediumTable        // 512 B and more
	smallTable
)

var tableShift = [...]uint8{largeTable: 4, mediumTable: 7, smallTable: 10}

const (
	minRecords = 1 << 10
	maxRecords = 1 << 20
)

// layout gives the offset of each section of a region's metadata.
type layout struct {
	units, bitmapCells, records int // counts

	unitWords, used, backed, dirty, room, recordTable int
	tables, senders                                   [len(tableShift)]int

	fixed   int // what lies before this is backed from the start, and the rest on demand
	private int // a private heap needs nothing past this
	size    int
}

func layoutOf(dataSize int) layout {
	l := layout{units: dataSize / UnitSize}
	l.bitmapCells = (l.units + 511) / 512 * 8
	l.records = min(max(dataSize/4096, minRecords), maxRecords)

	section := func(align, size int) int {
		start := (l.size + align - 1) / align * align
		l.size = start + size
		return start
	}
	table := func(t, align int) {
		l.tables[t] = section(align, l.units<<tableShift[t]*int(unsafe.Sizeof(entry{})))
	}
	senders := func(t, align int) { l.senders[t] = section(align, l.units<<tableShift[t]*8) }
	section(64, int(unsafe.Sizeof(header{})))
	l.unitWords = section(64, 8*l.units)
	l.used = section(64, 8*l.bitmapCells)
	l.backed = section(64, 8*l.bitmapCells)
	l.dirty = section(64, 8*l.bitmapCells)
	l.room = section(64, 8*l.bitmapCells*numClasses)
	table(largeTable, 4096)
	senders(largeTable, 64)
	l.recordTable = section(4096, l.records*int(unsafe.Sizeof(record{})))
	l.fixed = l.recordTable + minRecords*int(unsafe.Sizeof(record{}))
	table(mediumTable, UnitSize)
	table(smallTable, UnitSize)
	l.private = section(UnitSize, 0)
	senders(mediumTable, UnitSize)
	senders(smallTable, UnitSize)
	section(UnitSize, 0)
	return l
}

// MetadataSize returns the length of the metadata for dataSize bytes of data,
// and how much at its start must be backed before the heap is used.
func MetadataSize(dataSize int) (size, fixed int) {
	l := layoutOf(dataSize)
	return l.size, l.fixed
}
