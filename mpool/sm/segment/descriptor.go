package segment

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math"
	"strings"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/rawfile"
	"github.com/mcapool/mcapool/mpool"
)

// Descriptor names one segment for good: it never attaches a later segment
// in the same place. It is a comparable value that travels as text or as bytes.
// The zero Descriptor names nothing, and both its forms are empty.
type Descriptor struct {
	version uint8 // of the format, which is the segment's too
	id      rawfile.ID
	backing Backing
	owner   uint32 // the creator's user
	mode    fs.FileMode
	size    int
	shmID   int    // SystemV only
	path    string // File only
}

// The descriptor's layout, in little-endian. The place is the file's absolute path, or the System V
// id in 4 bytes, and a CRC-32 of all the rest follows it. The text is in URL-safe base64 without padding.
const (
	descriptorMagic = "MCRD"
	textPrefix      = "raw:"

	descriptorVersionAt = 4
	descriptorBackingAt = 5
	descriptorIDAt      = 6
	descriptorOwnerAt   = 22
	descriptorSizeAt    = 26
	descriptorModeAt    = 34 // version 1 accepts any mode, and has the place here
	descriptorPlaceAt   = 36

	maxPath = 4095
	maxText = 8 << 10 // more than the longest path needs
)

// ParseDescriptor is the inverse of [Descriptor.String]. It ignores white space
// around the text. Its errors match [mpool.ErrInvalid].
func ParseDescriptor(text string) (Descriptor, error) {
	if len(text) > maxText {
		return Descriptor{}, invalid("a descriptor's text has at most %d bytes, and this has %d", maxText, len(text))
	}
	encoded, prefixed := strings.CutPrefix(strings.TrimSpace(text), textPrefix)
	b, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	if !prefixed || err != nil {
		return Descriptor{}, invalid("%.60q is not a segment's descriptor: pass all that Descriptor.String returned, which starts with %q", text, textPrefix)
	}
	return decodeDescriptor(b)
}

// Mode returns the most open permissions that [Attach] accepts: those that the
// creator chose. A descriptor of version 1 does not record them, and gives 0666.
func (d Descriptor) Mode() fs.FileMode { return d.mode }

// String returns one word that needs no quoting in a shell, JSON or a URL.
func (d Descriptor) String() string {
	if d == (Descriptor{}) {
		return ""
	}
	return textPrefix + base64.RawURLEncoding.EncodeToString(d.encode())
}

// MarshalText returns what String does.
func (d Descriptor) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText is the inverse of MarshalText. An error leaves d as it was.
func (d *Descriptor) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		return d.set(Descriptor{}, nil)
	}
	return d.set(ParseDescriptor(string(text)))
}

// MarshalBinary returns d as bytes.
func (d Descriptor) MarshalBinary() ([]byte, error) {
	if d == (Descriptor{}) {
		return nil, nil
	}
	return d.encode(), nil
}

// UnmarshalBinary is the inverse of MarshalBinary. An error leaves d as it was.
func (d *Descriptor) UnmarshalBinary(b []byte) error {
	if len(b) == 0 {
		return d.set(Descriptor{}, nil)
	}
	return d.set(decodeDescriptor(b))
}

func (d *Descriptor) set(parsed Descriptor, err error) error {
	if err == nil {
		*d = parsed
	}
	return err
}

func (d Descriptor) encode() []byte {
	b := append([]byte(descriptorMagic), d.version, byte(d.backing))
	b = append(b, d.id[:]...)
	b = binary.LittleEndian.AppendUint32(b, d.owner)
	b = binary.LittleEndian.AppendUint64(b, uint64(d.size))
	if d.version > 1 {
		b = binary.LittleEndian.AppendUint16(b, uint16(d.mode))
	}
	if d.backing == SystemV {
		b = binary.LittleEndian.AppendUint32(b, uint32(d.shmID))
	} else {
		b = append(b, d.path...)
	}
	return binary.LittleEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
}

func decodeDescriptor(b []byte) (Descriptor, error) {
	if len(b) <= descriptorVersionAt || !bytes.HasPrefix(b, []byte(descriptorMagic)) {
		return Descriptor{}, invalid("%.16q is not the start of a segment's descriptor, which is %q and a version", b, descriptorMagic)
	}
	version, placeAt, end := b[descriptorVersionAt], descriptorPlaceAt, len(b)-crc32.Size
	if err := rawfile.CheckVersion(uint32(version)); err != nil {
		return Descriptor{}, invalid("reading a descriptor: %w", err)
	}
	if version == 1 {
		placeAt = descriptorModeAt
	}
	if end <= placeAt || end > placeAt+maxPath || binary.LittleEndian.Uint32(b[end:]) != crc32.ChecksumIEEE(b[:end]) {
		return Descriptor{}, invalid("a descriptor of %d bytes was cut, padded or changed on its way: send it again", len(b))
	}
	size, place := binary.LittleEndian.Uint64(b[descriptorSizeAt:]), b[placeAt:end]
	if size < rawfile.HeaderSize || size > 2*rawfile.MaxArea+rawfile.MaxAlign {
		return Descriptor{}, invalid("a descriptor gives the size %d, which no segment has", size)
	}
	mode := fs.FileMode(readWrite)
	if version > 1 {
		mode = fs.FileMode(binary.LittleEndian.Uint16(b[descriptorModeAt:]))
	}
	if !validMode(mode) {
		return Descriptor{}, invalid("a descriptor gives the mode %#o, which no segment has", uint32(mode))
	}
	d := Descriptor{
		version: version,
		mode:    mode,
		id:      rawfile.ID(b[descriptorIDAt:]),
		backing: Backing(b[descriptorBackingAt]),
		owner:   binary.LittleEndian.Uint32(b[descriptorOwnerAt:]),
		size:    int(size),
	}
	switch {
	case d.backing == File && place[0] == '/' && bytes.IndexByte(place, 0) < 0:
		d.path = string(place)
	case d.backing == SystemV && len(place) == 4 && binary.LittleEndian.Uint32(place) <= math.MaxInt32:
		d.shmID = int(binary.LittleEndian.Uint32(place))
	default:
		return Descriptor{}, invalid("a descriptor gives backing %d and the place %.60q, where no segment can be", d.backing, place)
	}
	return d, nil
}

// headerOf parses b as the header of the segment that d describes.
func headerOf(d Descriptor, b []byte) (rawfile.Header, error) {
	h, err := rawfile.ParseHeader(b)
	switch {
	case err != nil:
		return h, d.damaged(err)
	case h.ID != d.id:
		return h, d.stale("is now another segment")
	case h.Version != uint32(d.version):
		return h, d.damaged(rawfile.Corrupt("its header gives format version %d and its descriptor %d", h.Version, d.version))
	case h.Size() != d.size:
		return h, d.damaged(rawfile.Corrupt("its header gives %s and its descriptor %s", quantity.Bytes(h.Size()), quantity.Bytes(d.size)))
	}
	return h, nil
}

// checkMode refuses a segment that lets in users whom d does not.
func (d Descriptor) checkMode(mode fs.FileMode) error {
	if mode&readWrite&^d.mode == 0 {
		return nil
	}
	return invalid("%s has mode %#o, which is more open than the %#o in its descriptor: create it with the Mode that it should have",
		d.place(), uint32(mode.Perm()), uint32(d.mode))
}

// place names the segment in messages.
func (d Descriptor) place() string {
	if d.backing == SystemV {
		return fmt.Sprintf("System V segment %d", d.shmID)
	}
	return fmt.Sprintf("segment %q", d.path)
}

func (d Descriptor) stale(what string) error {
	return fmt.Errorf("%w: %s %s: attach before it is unlinked or its creator closes it, and from the same machine and container",
		mpool.ErrStale, d.place(), what)
}

func (d Descriptor) damaged(err error) error {
	return fmt.Errorf("%s: %w; it was left as it is", d.place(), err)
}
