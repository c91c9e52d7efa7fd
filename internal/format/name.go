package format

import (
	"encoding/binary"
	"math/bits"
	"unsafe"
)

const (
	// MaxNames is the limit of the largest pools. Names leave an eighth of the records to the rest.
	MaxNames = maxRecords / 8 * 7

	// TailGroup is how many entries' tails are backed together.
	TailGroup = 64

	// FirstEntry is the number of the list's node for entry 0. The buckets' come before it.
	FirstEntry = 1 << 20

	textWords = 9
	tailWords = 56
)

// NameArea follows the QueueArea, once a peer has stored a name. As there, no part
// is ever used for anything else.
type NameArea struct {
	*nameHeader
	Taken  Bitmap // entries that are not Unused; only their owner writes these bits
	Tailed Bitmap // groups of entries whose tails are backed
	Bucket []Link
	Entry  []NameEntry
	Tail   [][tailWords]Cell // the rest of a long text

	base uintptr
}

type nameHeader struct {
	Seed        Cell // of the hash; not 0
	EntriesUsed Cell // entries below this are backed, and so are their buckets
	_           [6]Cell

	Waiters [MaxPeers / 64]Cell // the peers that wait for a load
}

// A NameEntry is a name, a header and a hold. Only its link changes while it is in the list.
type NameEntry struct {
	Link  Link
	Key   Cell // the name's hash, which is odd
	Label Cell // the name's length, and from bit 8 one more than the peer that is loading it, or 0
	Hold
	Text [textWords]Cell // the name and then the header, each padded with zeros to whole words
}

type nameLayout struct {
	entries, buckets                          int // counts
	taken, tailed, bucket, fixed, entry, tail int
	size                                      int
}

// NameLimit returns how many names a segment with dataSize bytes of data can have.
func NameLimit(dataSize int) int { return recordsFor(dataSize) / 8 * 7 }

func nameLayoutOf(dataSize int) (l nameLayout) {
	l.entries = NameLimit(dataSize)
	l.buckets = BucketsFor(l.entries)
	section := func(align int, size uintptr, n int) int {
		start := (l.size + align - 1) / align * align
		l.size = start + int(size)*n
		return start
	}
	section(64, unsafe.Sizeof(nameHeader{}), 1)
	l.taken = section(64, 8, (l.entries+63)/64)
	l.tailed = section(64, 8, (l.entries/TailGroup+64)/64)
	l.bucket = section(64, unsafe.Sizeof(Link{}), l.buckets)
	l.fixed = l.bucket + int(unsafe.Sizeof(Link{}))
	l.entry = section(4096, unsafe.Sizeof(NameEntry{}), l.entries)
	l.tail = section(4096, 8*tailWords, l.entries)
	return l
}

// NameAreaSize returns the area's length for dataSize bytes of data, and how much
// of it is backed from the start.
func NameAreaSize(dataSize int) (size, fixed int) {
	l := nameLayoutOf(dataSize)
	return l.size, l.fixed
}

// NewNameArea lays the area over mem.
func NewNameArea(mem []byte, dataSize int) *NameArea {
	l := nameLayoutOf(dataSize)
	mem = mem[:l.size]
	return &NameArea{
		nameHeader: &section[nameHeader](mem, 0, 1)[0],
		Taken:      section[Cell](mem, l.taken, (l.tailed-l.taken)/8),
		Tailed:     section[Cell](mem, l.tailed, (l.bucket-l.tailed)/8),
		Bucket:     section[Link](mem, l.bucket, l.buckets),
		Entry:      section[NameEntry](mem, l.entry, l.entries),
		Tail:       section[[tailWords]Cell](mem, l.tail, l.entries),
		base:       uintptr(unsafe.Pointer(&mem[0])),
	}
}

// Base implements Area.
func (a *NameArea) Base() uintptr { return a.base }

// BucketsFor returns how many buckets serve so many entries.
func BucketsFor(entries int) int { return 1 << bits.Len(uint(max(entries, 1)-1)) }

// Entries returns those that have been backed, as does Buckets.
func (a *NameArea) Entries() []NameEntry {
	return a.Entry[:min(a.EntriesUsed.Load(), uint64(len(a.Entry)))]
}
func (a *NameArea) Buckets() []Link { return a.Bucket[:BucketsFor(len(a.Entries()))] }

// Tails returns those of a group.
func (a *NameArea) Tails(group int) [][tailWords]Cell {
	return a.Tail[group*TailGroup : min((group+1)*TailGroup, len(a.Tail))]
}

// CommitAll calls commit for all that counts as backed, beyond the fixed part.
func (a *NameArea) CommitAll(commit func(offset, size int) error) error {
	err := commit(Extent(a, a.Buckets()))
	if err == nil {
		err = commit(Extent(a, a.Entries()))
	}
	for group := 0; group*TailGroup < len(a.Entries()) && err == nil; group++ {
		if a.Tailed.Has(group) {
			err = commit(Extent(a, a.Tails(group)))
		}
	}
	return err
}

// HoldOf implements Holds. A hold has its entry's index.
func (a *NameArea) HoldOf(i int) *Hold {
	if entries := a.Entries(); uint(i) < uint(len(entries)) {
		return &entries[i].Hold
	}
	return nil
}

func (e *NameEntry) nameSize() int { return int(uint8(e.Label.Load())) }

// Loader returns the peer that is loading the name, if the entry only says that.
func (e *NameEntry) Loader() (peer int, loading bool) {
	n := int(e.Label.Load() >> 8)
	return (n - 1) & peerMask, n != 0
}

func words(size int) int { return (size + 7) / 8 }

// NeedsTail reports whether a name and a header are too long for their entry.
func NeedsTail(nameSize, headerSize int) bool { return words(nameSize)+words(headerSize) > textWords }

// wordOf returns the word n of a text.
func wordOf[T string | []byte](text T, n int) uint64 {
	var b [8]byte
	copy(b[:], text[8*n:])
	return binary.LittleEndian.Uint64(b[:])
}

// Hash returns a name's key. The seed keeps those who choose names from choosing their buckets.
func (a *NameArea) Hash(name string) uint64 {
	mix := func(x uint64) uint64 {
		high, low := bits.Mul64(x, 0x9e3779b97f4a7c15)
		return high ^ low
	}
	h := mix(a.Seed.Load() ^ uint64(len(name)))
	for n := range words(len(name)) {
		h = mix(h ^ wordOf(name, n))
	}
	return mix(h) | 1
}

// text returns the word n of entry i's text. Texts are read as cells, and not as bytes, so that
// no processor can put the reads after the check that the entry was in the list throughout.
func (a *NameArea) text(i, n int) *Cell {
	if n < textWords {
		return &a.Entry[i].Text[n]
	}
	if !a.Tailed.Has(i / TailGroup) { // the lengths were read from two uses of the entry
		return &a.Entry[i].Text[0]
	}
	return &a.Tail[i][n-textWords]
}

// SetText writes the key, the label and the text of an entry. Loader is -1 for none.
func (a *NameArea) SetText(i int, name string, header []byte, loader int) {
	a.Entry[i].Key.Write(a.Hash(name))
	a.Entry[i].Label.Write(uint64(loader+1)<<8 | uint64(len(name)))
	for n := range words(len(name)) {
		a.text(i, n).Write(wordOf(name, n))
	}
	for n := range words(len(header)) {
		a.text(i, words(len(name))+n).Write(wordOf(header, n))
	}
}

// IsNamed reports whether entry i has that name.
func (a *NameArea) IsNamed(i int, name string) bool {
	same := a.Entry[i].nameSize() == len(name)
	for n := 0; same && n < words(len(name)); n++ {
		same = a.text(i, n).Load() == wordOf(name, n)
	}
	return same
}

// NameOf returns entry i's name, and HeaderOf a copy of its header, or nil.
func (a *NameArea) NameOf(i int) string { return string(a.read(i, 0, a.Entry[i].nameSize())) }
func (a *NameArea) HeaderOf(i int) []byte {
	return a.read(i, words(a.Entry[i].nameSize()), a.Entry[i].HeaderSize())
}

func (a *NameArea) read(i, first, size int) []byte {
	if size == 0 {
		return nil
	}
	text := make([]byte, 0, 8*words(size))
	for n := range words(size) {
		text = binary.LittleEndian.AppendUint64(text, a.text(i, first+n).Load())
	}
	return text[:size]
}
