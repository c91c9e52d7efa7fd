package debug

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

const (
	guardSize  = 16
	guardByte  = 0xfd
	poisonByte = 0xdd

	// maxFindings bounds the reports that wait for a call that can return them.
	maxFindings = 16
)

// record describes one hold.
type record struct {
	buffer      mpool.Buffer
	room, align int // see Blocks.Shape
	made        site
}

// extent returns the buffer and its guard, which may be short or empty.
func (r *record) extent() []byte {
	mem := r.buffer.Bytes()
	return unsafe.Slice(unsafe.SliceData(mem), max(len(mem), min(len(mem)+guardSize, r.room)))
}

func (r *record) guard() []byte { return r.extent()[len(r.buffer.Bytes()):] }

func (r *record) String() string { return core.Describe(raw.OpenBuffer(r.buffer)) }

// checkGuard reports an overrun and mends the guard, so that it is reported once.
func (r *record) checkGuard(call string, at site) error {
	guard := r.guard()
	i, value := firstOther(guard, guardByte)
	if i < 0 {
		return nil
	}
	fill(guard, guardByte)
	return fmt.Errorf("%w: overrun: %s found %#02x at offset %d, past the end of %v: check the lengths given to unsafe code, C and devices%v%v",
		mpool.ErrCorrupt, call, value, len(r.buffer.Bytes())+i, r, r.made, at)
}

func fill(mem []byte, value byte) {
	if len(mem) == 0 {
		return
	}
	mem[0] = value
	for n := 1; n < len(mem); n *= 2 {
		copy(mem[n:], mem[:n])
	}
}

// firstOther returns the first byte that is not value, or the index -1.
func firstOther(mem []byte, value byte) (index int, found byte) {
	if bytes.Count(mem, []byte{value}) == len(mem) {
		return -1, 0
	}
	index = slices.IndexFunc(mem, func(b byte) bool {
		found = b
		return b != value
	})
	return index, found
}

// findings are errors that were met on the way, and concern other buffers than
// the caller's.
type findings struct {
	errs    []error
	dropped int
}

func (f *findings) add(err error) {
	switch {
	case err == nil:
	case len(f.errs) < maxFindings:
		f.errs = append(f.errs, err)
	default:
		f.dropped++
	}
}

func (f *findings) take() error {
	err := errors.Join(f.errs...)
	if f.dropped > 0 {
		err = fmt.Errorf("%w\nand %d more", err, f.dropped)
	}
	*f = findings{}
	return err
}
