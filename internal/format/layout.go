package format

import "unsafe"

const (
	UnitShift = 16
	// UnitSize is the grain of a region.
	UnitSize = 1 << UnitShift
	// MaxAlign is the greatest alignment. Every region starts at a multiple of it.
	MaxAlign = 2 << 20
	// MaxRegion bounds a region, and with it a block and a shared pool.
	MaxRegion = 1 << OffsetBits
	// MaxPeers is the number of slots in a segment.
	MaxPeers = 512

	OffsetBits = 40
	MinAlign   = 64
)

// header starts the metadata. The gaps keep busy words off each other's cache lines.
type header struct {
	identity [identitySize]byte // see head.go
	phase    Cell               // a Phase
	size     Cell               // of the data: see sizeWord
	Punches  Cell               // advances before pages are released
	// Each of these has a peer in its low bits, and the end of its lease above: see peer.line.
	Turn Cell // until then AllocContext serves only that peer's oldest waiter; 0 if none has a turn
	Rest Cell // until then no other peer begins a turn
	_    [3]Cell

	WakeWord WakeWord
	_        [7]Cell

	Releases Cell // advances after units become vacant
	_        [7]Cell

	SlotsUsed   Cell // no slot at or past this has been occupied
	recordsUsed Cell // records below this are backed
	Earliest    Cell // no transfer expires before this tick; 0 if none expires
	Recoveries  Cell
	Expiries    Cell // transfers that were freed without being imported
	LastImport  Cell // Unix time in seconds
	Queues      Cell // not zero once the file has its QueueArea
	Names       Cell // likewise, its NameArea

	Offers [256]Cell // by class; advances after a bit is set in its room bitmap
	_      [216]Cell

	Slots [MaxPeers]Slot
	Info  [MaxPeers]PeerInfo // by slot
}

// A Slot is a peer's name, and what it shows the others of its work.
type Slot struct {
	PID       Cell // nonzero from joining until all is given back; the value is only for display
	Work      Cell // odd while the peer keeps free memory from the others
	Heartbeat Cell // advances during long work
	// What the peer has taken off everybody's list, for others to do if it stops.
	Sweeping Cell // one more than the unit whose dirty bit it has cleared, or 0
	Expiring Cell // nonzero while it rebuilds header.Earliest

	Robust Cell // a robust futex: a thread id while the peer is surely alive
	UID    Cell // only for display
	_      Cell

	Wake Cell // advances to wake the peer; its low half is a futex
	// The peer's place in the line for room.
	Lease Cell // Unix time in milliseconds until which the place counts, or 0
	Since Cell // when its oldest waiter came, in Unix microseconds
	Least Cell // none of its waiters wants fewer bytes

	QueueWake Cell // like Wake, for its senders and receivers

	// These are only for display.
	Waiters, Wanted Cell // its calls that wait for room, and their bytes, while Lease counts
	WaitsUntil      Cell // Unix time in milliseconds until which PeerInfo.Waits count
}

// Entry describes one block. Its place follows from the block's class and offset.
type Entry struct {
	Word Cell   // a BlockWord
	Note uint64 // written by the holder: size mod 2^32, and a transfer's deadline above that
}

// Record lists the holders of a shared block.
type Record struct {
	Control Cell // a RecordWord
	Offset  Cell
	Word    Cell // the block's word while it is shared; 0 in an unused record
	Size    Cell

	Messages, Stored Count // the messages and the names that hold the block
	_                [2]Cell

	Holders [MaxPeers / 64]Cell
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

	unitWords, used, backed, touched, dirty, room, recordTable int
	tables, senders                                            [len(tableShift)]int

	private int // a private heap needs nothing past this
	size    int
}

func bitmapCellsFor(units int) int { return (units + 511) / 512 * 8 }

func layoutOf(dataSize int) layout {
	l := layout{units: dataSize / UnitSize}
	l.bitmapCells = bitmapCellsFor(l.units)
	l.records = recordsFor(dataSize)

	section := func(align, size int) int {
		start := (l.size + align - 1) / align * align
		l.size = start + size
		return start
	}
	table := func(t, align int) {
		l.tables[t] = section(align, l.units<<tableShift[t]*int(unsafe.Sizeof(Entry{})))
	}
	senders := func(t, align int) { l.senders[t] = section(align, l.units<<tableShift[t]*8) }
	section(64, int(unsafe.Sizeof(header{})))
	l.unitWords = section(64, 8*l.units)
	l.used = section(64, 8*l.bitmapCells)
	l.backed = section(64, 8*l.bitmapCells)
	l.touched = section(64, 8*l.bitmapCells)
	l.dirty = section(64, 8*l.bitmapCells)
	l.room = section(64, 8*l.bitmapCells*NumClasses)
	table(largeTable, 4096)
	senders(largeTable, 64)
	l.recordTable = section(4096, l.records*int(unsafe.Sizeof(Record{})))
	table(mediumTable, UnitSize)
	table(smallTable, UnitSize)
	l.private = section(UnitSize, 0)
	senders(mediumTable, UnitSize)
	senders(smallTable, UnitSize)
	section(UnitSize, 0)
	return l
}

func (s *Slot) Occupied() bool { return s.PID.Load() != 0 }

// SurelyAlive spares a system call for each living peer at each refusal. The
// kernel clears the id when it marks the futex's owner as dead.
func (s *Slot) SurelyAlive() bool {
	const threadID = 1<<30 - 1
	return s.Robust.Load()&threadID != 0
}

// ownerDied is that mark, the kernel's FUTEX_OWNER_DIED.
const ownerDied = 1 << 30

// MarkDead is for whoever has taken a dead peer's lock, which makes it look alive.
func (s *Slot) MarkDead() { s.Robust.Store(ownerDied) }

// Gone reports whether the slot has no peer, or one that is marked as dead.
func (s *Slot) Gone() bool { return s.Robust.Load()&ownerDied != 0 || !s.Occupied() }

// Reset ends whatever the slot's last peer was doing. The work count moves on.
func (s *Slot) Reset() {
	s.Robust.Store(0)
	s.Sweeping.Store(0)
	s.Expiring.Store(0)
	s.Lease.Store(0)
	s.WaitsUntil.Write(0)
	s.Work.Store(s.Work.Load()&^1 + 2)
}
