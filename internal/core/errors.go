package core

import (
	"errors"
	"fmt"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// ErrClosed is the answer to every call after Finalize.
var ErrClosed = fmt.Errorf("%w: it cannot be used again, so open another", mpool.ErrClosed)

// ErrNilPool is the answer to a nil mpool.Mpool.
var ErrNilPool = fmt.Errorf("%w: the pool is nil: check the error from Open", mpool.ErrInvalid)

// Check returns why size and align are no request that these limits could meet.
func (l Limits) Check(size, align int) error {
	switch {
	case size < 0:
		return fmt.Errorf("%w: size %d is negative", mpool.ErrInvalid, size)
	case align < 0 || align > format.MaxAlign || align&(align-1) != 0:
		return fmt.Errorf("%w: alignment %d: use a power of two up to %s, or 0 for %d",
			mpool.ErrInvalid, align, quantity.Bytes(format.MaxAlign), format.MinAlign)
	case size > format.MaxRegion:
		return fmt.Errorf("%w: %s is more than the largest buffer, %s", mpool.ErrTooLarge, quantity.Bytes(size), quantity.Bytes(format.MaxRegion))
	case l.Capacity > 0 && size > l.Capacity:
		return fmt.Errorf("%w: %s is more than the whole pool of %s: raise %s",
			mpool.ErrTooLarge, quantity.Bytes(size), quantity.Bytes(l.Capacity), l.Parameter)
	}
	return nil
}

// Full returns the refusal of size bytes.
func (l Limits) Full(size int) error { return &fullError{size, l} }

// FullAt returns the capacity of the pool, if err is what Full returned.
func FullAt(err error) (capacity int, ok bool) {
	if full, ok := errors.AsType[*fullError](err); ok {
		return full.limits.Capacity, true
	}
	return 0, false
}

// fullError is worded only when it is read, since a refusal must be cheap.
type fullError struct {
	size   int
	limits Limits
}

func (e *fullError) Unwrap() error { return mpool.ErrNoMemory }

func (e *fullError) Error() string {
	return fmt.Sprintf("%v: no room for %s in a pool of %s: free buffers, allocate with a time-out (AllocContext in Go) or raise %s",
		mpool.ErrNoMemory, quantity.Bytes(e.size), quantity.Bytes(e.limits.Capacity), e.limits.Parameter)
}

// Describe names a buffer in a message.
func Describe(b raw.Buffer) string {
	return fmt.Sprintf("the buffer of %s at %#x", quantity.Bytes(b.Size), uintptr(b.Data))
}

// Stale returns the error for a buffer whose hold has ended.
func Stale(b raw.Buffer) error {
	return fmt.Errorf("%w: %s was already freed, reallocated or transferred: use only the newest Buffer, and free it once",
		mpool.ErrStale, Describe(b))
}

// NotOwned returns the error for a buffer whose origin the pool does not own.
func NotOwned(b raw.Buffer) error {
	switch {
	case b.Origin == nil:
		return fmt.Errorf("%w: the zero Buffer has no memory: allocate at least one byte", mpool.ErrInvalid)
	case b.Origin.Gone():
		return Stale(b)
	}
	return fmt.Errorf("%w: %s is another pool's: give it to the pool that it came from", mpool.ErrInvalid, Describe(b))
}

// NotABuffer returns Lookup's error for memory at which no buffer starts.
func NotABuffer(mem []byte) error {
	return fmt.Errorf("%w: no buffer of this pool starts at %#x: pass a slice that begins where Buffer.Bytes did",
		mpool.ErrInvalid, raw.Addr(mem))
}

// NotHeld returns Lookup's error for a block that this peer does not hold.
func NotHeld(mem []byte) error {
	return fmt.Errorf("%w: this process holds no buffer at %#x: it was freed, reallocated or transferred", mpool.ErrStale, raw.Addr(mem))
}

var errNoFile = fmt.Errorf("mpool: %w: this pool keeps its memory in no file: use the sm component", errors.ErrUnsupported)

// Leak returns Finalize's report of buffers that are still held.
func Leak(leaked [][]byte) error {
	if len(leaked) == 0 {
		return nil
	}
	bytes := 0
	for _, mem := range leaked {
		bytes += len(mem)
	}
	return fmt.Errorf("%w: %s of %s in all still held at Finalize: free every buffer first",
		mpool.ErrLeak, CountBuffers(len(leaked)), quantity.Bytes(bytes))
}

// CountBuffers writes a number of buffers.
func CountBuffers(n int) string {
	if n == 1 {
		return "1 buffer"
	}
	return fmt.Sprintf("%d buffers", n)
}
