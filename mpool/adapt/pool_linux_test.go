package adapt_test

import (
	"bytes"
	"errors"
	"testing"
	"unsafe"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/adapt"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
)

// openAnon returns a pool that fails the test if anything is left in it.
func openAnon(t *testing.T, size int) mpool.Mpool {
	t.Helper()
	pool, err := anon.Open(anon.Options{Size: size})
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, pool.Finalize()) })
	return pool
}

func stats(t *testing.T, pool mpool.Mpool) mpool.Stats {
	t.Helper()
	s, err := mpool.StatsOf(pool)
	testenv.Must(t, err)
	return s
}

// dirty is a decorator whose new memory is never zero by luck.
type dirty struct{ mpool.Mpool }

func (d dirty) Unwrap() mpool.Mpool { return d.Mpool }

func (d dirty) Alloc(size, align int) (mpool.Buffer, error) {
	b, err := d.Mpool.Alloc(size, align)
	fill(b.Bytes(), 0xee)
	return b, err
}

func (d dirty) Realloc(old mpool.Buffer, size int) (mpool.Buffer, error) {
	b, err := d.Mpool.Realloc(old, size)
	if err == nil {
		fill(b.Bytes()[min(len(old.Bytes()), size):], 0xee)
	}
	return b, err
}

func fill(mem []byte, value byte) { copy(mem, bytes.Repeat([]byte{value}, len(mem))) }

func TestAPoolThatCannotServeIsRefusedAtTheStart(t *testing.T) {
	finalized := openAnon(t, 0)
	testenv.Must(t, finalized.Finalize())
	for want, pool := range map[error]mpool.Mpool{
		mpool.ErrInvalid:      nil,
		mpool.ErrClosed:       finalized,
		errors.ErrUnsupported: struct{ mpool.Mpool }{openAnon(t, 0)},
	} {
		_, err := adapt.NewArrowAllocator(pool)
		testenv.WantError(t, err, want)
		_, err = adapt.NewBufferPool(pool, 0)
		testenv.WantError(t, err, want)
	}
}

func TestBufferPoolKeepsWhatDebugModeFinds(t *testing.T) {
	pool, err := anon.Open(anon.Options{Pool: base.Options{Debug: true}})
	testenv.Must(t, err)
	buffers, err := adapt.NewBufferPool(pool, 100)
	testenv.Must(t, err)
	buffers.Put(make([]byte, 100)) // this mistake must not hide the next
	mem := buffers.Get()
	unsafe.Slice(&mem[0], 101)[100] = 1
	buffers.Put(mem)
	testenv.WantError(t, buffers.Err(), mpool.ErrCorrupt)
	testenv.Must(t, pool.Finalize())
}
