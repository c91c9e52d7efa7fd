package segment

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

// The header's layout; see docs/raw-segments.md.
const (
	headerMagic   = "MCAPRAW\n"
	formatVersion = 1

	versionAt  = 8
	checksumAt = 12
	idAt       = 16
	controlAt  = 32
	dataAt     = 40
	alignAt    = 48
	fixedSize  = 64 // what follows changes, and has no checksum
	cursorAt   = 64
	peersAt    = 72
	headerSize = 128

	// unlinked shares a word with the count of peers, so that a process is
	// either counted before the unlinking or refused after it.
	unlinked = 1 << 31
)

// With these limits no sum of sizes overflows an int.
const (
	minAlign = 64
	maxAlign = min(1<<30, maxArea)
	maxArea  = min(1<<46, (math.MaxInt+1)/8)
)

// identity tells a segment from every other, earlier ones in its place included.
type identity [16]byte

// header is the part of a segment that never changes. Each process works from
// its own checked copy, so later damage cannot send it outside the mapping.
type header struct {
	id                   identity
	control, data, align int
}

func (h header) dataOffset() int { return sys.RoundUp(headerSize+h.control, h.align) }
func (h header) size() int       { return h.dataOffset() + h.data }

// put writes h over zeros.
func (h header) put(b []byte) {
	copy(b, headerMagic)
	binary.LittleEndian.PutUint32(b[versionAt:], formatVersion)
	copy(b[idAt:], h.id[:])
	binary.LittleEndian.PutUint64(b[controlAt:], uint64(h.control))
	binary.LittleEndian.PutUint64(b[dataAt:], uint64(h.data))
	binary.LittleEndian.PutUint64(b[alignAt:], uint64(h.align))
	binary.LittleEndian.PutUint32(b[checksumAt:], crc32.ChecksumIEEE(b[idAt:fixedSize]))
}

// parseHeader reads the first bytes of a segment.
func parseHeader(b []byte) (header, error) {
	switch {
	case len(b) < fixedSize:
		return header{}, corrupt("it has %s, which is less than a header", quantity.Bytes(len(b)))
	case !bytes.HasPrefix(b, []byte(headerMagic)):
		return header{}, corrupt("it starts with %q, so it is not a raw segment", b[:len(headerMagic)])
	}
	if version := binary.LittleEndian.Uint32(b[versionAt:]); version != formatVersion {
		return header{}, corrupt("%w", versionError(version))
	}
	if binary.LittleEndian.Uint32(b[checksumAt:]) != crc32.ChecksumIEEE(b[idAt:fixedSize]) {
		return header{}, corrupt("its header fails its checksum")
	}
	control := binary.LittleEndian.Uint64(b[controlAt:])
	data := binary.LittleEndian.Uint64(b[dataAt:])
	align := binary.LittleEndian.Uint64(b[alignAt:])
	if control > maxArea || data > maxArea || align < minAlign || align > maxAlign || !powerOfTwo(int(align)) {
		return header{}, corrupt("its header gives an impossible layout: control %d, data %d, alignment %d", control, data, align)
	}
	return header{identity(b[idAt:]), int(control), int(data), int(align)}, nil
}

// headerOf parses b as the header of the segment that d describes.
func headerOf(d Descriptor, b []byte) (header, error) {
	h, err := parseHeader(b)
	switch {
	case err != nil:
		return h, d.damaged(err)
	case h.id != d.id:
		return h, d.stale("is now another segment")
	case h.size() != d.size:
		return h, d.damaged(corrupt("its header gives %s and its descriptor %s", quantity.Bytes(h.size()), quantity.Bytes(d.size)))
	}
	return h, nil
}

// versionError matches errors.ErrUnsupported, which sets it apart from damage.
type versionError uint32

func (v versionError) Error() string {
	return fmt.Sprintf("it has format version %d and this program reads version %d: build all peers with one release of mcapool", uint32(v), formatVersion)
}

func (versionError) Unwrap() error { return errors.ErrUnsupported }

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %w", mpool.ErrCorrupt, fmt.Errorf(format, args...))
}
