package mpool

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
)

// Handle names a block of a shared pool to the pool's other peers. It comes from
// [Share] or [Transfer], and goes to [Import]. It is a comparable value, and the
// zero Handle names no block.
//
// A handle travels as text or in a binary form of 29 bytes. Both carry a version
// and a checksum, and a later version may have another length. In a stream, send
// the text on a line or padded with spaces, or the binary form after its length.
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
// surrounding white space. Every error is [ErrInvalid], and that for a handle of a
// later version is [errors.ErrUnsupported] too.
func ParseHandle(s string) (Handle, error) {
	var h Handle
	text := strings.TrimSpace(s)
	if len(s) == handleBytes && s[0] == handleVersion {
		return h, fmt.Errorf("%w: %q is a handle's binary form: read it with Handle.UnmarshalBinary", ErrInvalid, s)
	}
	var data []byte
	var err error
	if isText(text) {
		data, err = hex.DecodeString(text[len(handlePrefix):])
	}
	if err == nil && isLater(data) {
		return h, laterVersion(data[0])
	}
	if !isText(text) || len(text) != len(handlePrefix)+2*handleBytes {
		return h, fmt.Errorf("%w: %.80q is not a handle, which is %q and %d hex digits: send all of its text",
			ErrInvalid, s, handlePrefix, 2*handleBytes)
	}
	if err != nil {
		return h, fmt.Errorf("%w: handle %q has a character that is not a hex digit: send its text unchanged", ErrInvalid, text)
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

// UnmarshalBinary reads the binary form. Its errors are those of [ParseHandle],
// and leave h as it was.
func (h *Handle) UnmarshalBinary(data []byte) error {
	le := binary.LittleEndian
	switch {
	case isText(bytes.TrimSpace(data)):
		return fmt.Errorf("%w: %.80q is a handle's text form: read it with ParseHandle", ErrInvalid, data)
	case isLater(data):
		return laterVersion(data[0])
	case len(data) != handleBytes:
		return fmt.Errorf("%w: a handle has %d bytes, not %d: send all of Handle.MarshalBinary", ErrInvalid, handleBytes, len(data))
	case data[0] != handleVersion || !checksumOK(data):
		return fmt.Errorf("%w: handle %s fails its checksum: it was changed on the way", ErrInvalid, handlePrefix+hex.EncodeToString(data))
	}
	*h = Handle{segment: le.Uint64(data[1:]), block: le.Uint64(data[9:]), stamp: le.Uint64(data[17:])}
	return nil
}

func isText[T string | []byte](form T) bool {
	return len(form) >= len(handlePrefix) && strings.EqualFold(string(form[:len(handlePrefix)]), handlePrefix)
}

// isLater checks the checksum too, so that a garbled handle is not taken for a later version.
func isLater(data []byte) bool { return checksumOK(data) && data[0] > handleVersion }

// checksumOK reports whether data ends with the checksum of the rest, as every version does.
func checksumOK(data []byte) bool {
	body := len(data) - crc32.Size
	return body > 0 && binary.LittleEndian.Uint32(data[body:]) == crc32.ChecksumIEEE(data[:body])
}

func laterVersion(version byte) error {
	return fmt.Errorf("%w: %w: the handle has format version %d and this program reads version %d: upgrade mcapool",
		ErrInvalid, errors.ErrUnsupported, version, handleVersion)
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
