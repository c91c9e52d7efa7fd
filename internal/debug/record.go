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

	readBackSize = 256 << 10

	// maxFindings bounds the reports that wait for a call that can return them.
	maxFindings = 16
)

var (
	guardPattern  = bytes.Repeat([]byte{guardByte}, guardSize)
	poisonPattern = bytes.Repeat([]byte{poisonByte}, 1024)
)

// record describes one hold.
type record struct {
	buffer      mpool.Buffer
	room, align int // see Blocks.Shape
	made        site
	unguarded   bool // the source could not write the guard
}

// extent returns the buffer and its guard, which may be short or empty.
func (r *record) extent() []byte {
	mem := r.buffer.Bytes()
	return unsafe.Slice(unsafe.SliceData(mem), max(len(mem), min(len(mem)+guardSize, r.room)))
}

func (r *record) guard() []byte { return r.extent()[len(r.buffer.Bytes()):] }

func (r *record) String() string { return core.Describe(raw.OpenBuffer(r.buffer)) }

// checkGuard reports an overrun and mends the guard, so that it is reported once.
func (p *Pool) checkGuard(r *record, call string, at site) error {
	if r.unguarded {
		return nil
	}
	i, value, err := p.firstOther(r.guard(), guardByte)
	if i < 0 {
		return err
	}
	p.setGuard(r)
	return fmt.Errorf("%w: overrun: %s found %#02x at offset %d, past the end of %v: check the lengths given to unsafe code, C and devices%v%v",
		mpool.ErrCorrupt, call, value, len(r.buffer.Bytes())+i, r, r.made, at)
}

// setGuard leaves a failure for a later call to report, since Realloc cannot go back by now.
func (p *Pool) setGuard(r *record) {
	err := p.core.Fill(r.guard(), guardPattern)
	r.unguarded = err != nil
	p.findings.add(err)
}

// firstOther returns the first byte that is not value, or the index -1.
func (p *Pool) firstOther(mem []byte, value byte) (index int, found byte, err error) {
	if !p.core.Opaque() {
		index, found = firstOther(mem, value)
		return index, found, nil
	}
	for offset := 0; offset < len(mem); offset += len(p.readBack) {
		chunk := p.readBack[:min(len(p.readBack), len(mem)-offset)]
		if err := p.core.CopyBytes(chunk, mem[offset:]); err != nil {
			return -1, 0, err
		}
		if index, found = firstOther(chunk, value); index >= 0 {
			return offset + index, found, nil
		}
	}
	return -1, 0, nil
}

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
