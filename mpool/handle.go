package mpool

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"strings"
)

// Handle names a block of a shared pool to the pool's other peers. It is a
// comparable value, and travels as text or as 29 bytes. Both forms carry a
// version and a checksum.
type Handle struct {
	// Package internal/raw mirrors the layout.
	segment, block, stamp uint64
}

const (
	handleVersion = 1
	handleBody    = 1 + 3*8
	handleBytes   = handleBody + crc32.Size
	handlePrefix  = "mph"
)

// ParseHandle is the inverse of [Handle.String]. It ignores letter case and
// surrounding white space. Anything garbled is [ErrInvalid].
func ParseHandle(s string) (Handle, error) {
	var h Handle
	text := strings.TrimSpace(s)
	n := len(handlePrefix)
	if len(text) != n+2*handleBytes || !strings.EqualFold(text[:n], handlePrefix) {
		return h, fmt.Errorf("%w: %.80q is not a handle, which is %q and %d hex digits: send all of Handle.String",
			ErrInvalid, s, handlePrefix, 2*handleBytes)
	}
	data, err := hex.DecodeString(text[n:])
	if err != nil {
		return h, fmt.Errorf("%w: handle %q has a character that is not a hex digit: send Handle.String unchanged", ErrInvalid, text)
	}
	err = h.UnmarshalBinary(data)
	return h, err
}

// String returns the text form, which needs no quoting in a shell, URL or JSON.
func (h Handle) String() string {
	return handlePrefix + hex.EncodeToString(h.appendBytes(nil))
}

// MarshalText returns the text form.
func (h Handle) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// UnmarshalText reads the text form, as [ParseHandle] does.
func (h *Handle) UnmarshalText(text []byte) error {
	parsed, err := ParseHandle(string(text))
	if err == nil {
		*h = parsed
	}
	return err
}

// AppendBinary appends the binary form to b.
func (h Handle) AppendBinary(b []byte) ([]byte, error) { return h.appendBytes(b), nil }

// MarshalBinary returns the binary form.
func (h Handle) MarshalBinary() ([]byte, error) {
	return h.appendBytes(make([]byte, 0, handleBytes)), nil
}

// UnmarshalBinary reads the binary form. Anything garbled is [ErrInvalid].
func (h *Handle) UnmarshalBinary(data []byte) error {
	le := binary.LittleEndian
	switch {
	case len(data) != handleBytes:
		return fmt.Errorf("%w: a handle has %d bytes, not %d: send all of Handle.MarshalBinary", ErrInvalid, handleBytes, len(data))
	case le.Uint32(data[handleBody:]) != crc32.ChecksumIEEE(data[:handleBody]):
		return fmt.Errorf("%w: handle %s fails its checksum: it was changed on the way", ErrInvalid, handlePrefix+hex.EncodeToString(data))
	case data[0] != handleVersion:
		return fmt.Errorf("%w: the handle has format version %d and this program reads version %d: upgrade mcapool", ErrInvalid, data[0], handleVersion)
	}
	*h = Handle{segment: le.Uint64(data[1:]), block: le.Uint64(data[9:]), stamp: le.Uint64(data[17:])}
	return nil
}

func (h Handle) appendBytes(b []byte) []byte {
	le := binary.LittleEndian
	start := len(b)
	b = append(b, handleVersion)
	b = le.AppendUint64(b, h.segment)
	b = le.AppendUint64(b, h.block)
	b = le.AppendUint64(b, h.stamp)
	return le.AppendUint32(b, crc32.ChecksumIEEE(b[start:]))
}
