// Package rawfile knows what a raw segment stores, and finds and removes the
// files of such segments while other processes use them and may die anywhere.
//
// Each peer has a read lock on one byte of the file, through the open file
// description that it maps. The mapping keeps the description, so the lock needs
// no descriptor and ends when the peer unmaps the file or dies. Whoever gets a
// write lock on all those bytes knows that no peer is there and that none can come.
//
// A file is abandoned if it has its default name, trackedFlag, and no peer.
package rawfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// Version is the format of new segments and their descriptors.
const Version = 2

// The header's layout. Integers are little-endian, but for the two atomic words. The control area
// follows it, and the data area starts at the next multiple of the alignment. A file is padded to whole
// pages. In version 1 the flags are reserved, and peers need take no lock.
const (
	Magic = "MCAPRAW\n"

	VersionAt  = 8  // 4 bytes
	checksumAt = 12 // CRC-32 of the bytes from IDAt to FixedSize
	IDAt       = 16 // 16 random bytes
	controlAt  = 32 // the sizes of the areas, and the alignment
	dataAt     = 40
	alignAt    = 48
	flagsAt    = 56 // 1 byte
	FixedSize  = 64 // what follows changes, and has no checksum
	CursorAt   = 64 // 8 bytes, atomic: how much of the data area is allocated
	PeersAt    = 72 // a futex: bits 0 to 30 count the processes that have attached, and bit 31 means unlinked
	HeaderSize = 128

	trackedFlag = 1 // the creator's file system shows every peer's lock
)

// With these limits no sum of sizes overflows an int.
const (
	MinAlign = 64
	MaxAlign = min(1<<30, MaxArea)
	MaxArea  = min(1<<46, (math.MaxInt+1)/8)
)

// ID tells a segment from every other, earlier ones in its place included.
type ID [16]byte

const namePrefix = "mcapool-raw-"

// DefaultName is the file's name if the user gives none. The id is random, so a
// file with this name was not named by the user.
func (id ID) DefaultName() string { return fmt.Sprintf("%s%x", namePrefix, id) }

// Header is the part of a segment that never changes. Each process works from
// its own checked copy, so later damage cannot send it outside the mapping.
type Header struct {
	Version              uint32
	ID                   ID
	Control, Data, Align int
	Tracked              bool // the file's locks show all its peers
}

// DataOffset returns where the data area starts.
func (h Header) DataOffset() int { return sys.RoundUp(HeaderSize+h.Control, h.Align) }

// Size returns where the data area ends.
func (h Header) Size() int { return h.DataOffset() + h.Data }

// Put writes h over zeros.
func (h Header) Put(b []byte) {
	copy(b, Magic)
	binary.LittleEndian.PutUint32(b[VersionAt:], h.Version)
	copy(b[IDAt:], h.ID[:])
	binary.LittleEndian.PutUint64(b[controlAt:], uint64(h.Control))
	binary.LittleEndian.PutUint64(b[dataAt:], uint64(h.Data))
	binary.LittleEndian.PutUint64(b[alignAt:], uint64(h.Align))
	if h.Tracked {
		b[flagsAt] = trackedFlag
	}
	binary.LittleEndian.PutUint32(b[checksumAt:], crc32.ChecksumIEEE(b[IDAt:FixedSize]))
}

// ParseHeader reads the first bytes of a segment. Its errors match mpool.ErrCorrupt.
func ParseHeader(b []byte) (Header, error) {
	switch {
	case len(b) < FixedSize:
		return Header{}, Corrupt("it has %s, which is less than a header", quantity.Bytes(len(b)))
	case !bytes.HasPrefix(b, []byte(Magic)):
		return Header{}, Corrupt("it starts with %q, so it is not a raw segment", b[:len(Magic)])
	}
	version := binary.LittleEndian.Uint32(b[VersionAt:])
	if err := CheckVersion(version); err != nil {
		return Header{}, Corrupt("%w", err)
	}
	if binary.LittleEndian.Uint32(b[checksumAt:]) != crc32.ChecksumIEEE(b[IDAt:FixedSize]) {
		return Header{}, Corrupt("its header fails its checksum")
	}
	control := binary.LittleEndian.Uint64(b[controlAt:])
	data := binary.LittleEndian.Uint64(b[dataAt:])
	align := binary.LittleEndian.Uint64(b[alignAt:])
	if control > MaxArea || data > MaxArea || align < MinAlign || align > MaxAlign || align&(align-1) != 0 {
		return Header{}, Corrupt("its header gives an impossible layout: control %d, data %d, alignment %d", control, data, align)
	}
	return Header{version, ID(b[IDAt:]), int(control), int(data), int(align), version > 1 && b[flagsAt]&trackedFlag != 0}, nil
}

// CheckVersion refuses a format that this program cannot read. The error matches
// errors.ErrUnsupported, which sets it apart from damage.
func CheckVersion(version uint32) error {
	if version < 1 || version > Version {
		return versionError(version)
	}
	return nil
}

type versionError uint32

func (v versionError) Error() string {
	return fmt.Sprintf("it has format version %d and this program reads versions 1 to %d: build all peers with one release of mcapool", uint32(v), Version)
}

func (versionError) Unwrap() error { return errors.ErrUnsupported }

// Corrupt describes damage to a segment.
func Corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %w", mpool.ErrCorrupt, fmt.Errorf(format, args...))
}
