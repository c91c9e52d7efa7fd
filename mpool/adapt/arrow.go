package adapt

import (
	"errors"
	"fmt"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// ErrFallback says that an [ArrowAllocator] took a buffer from the Go heap. It comes
// with the pool's reason, such as [mpool.ErrNoMemory].
var ErrFallback = errors.New("the Go heap was used in place of the pool")

// ArrowOptions say what an [ArrowAllocator] does when its pool refuses a request.
type ArrowOptions struct {
	// OnFallback is called for each buffer that comes from the Go heap, with an error
	// that matches [ErrFallback]. It runs on the allocating goroutines, perhaps several
	// at once. A context.CancelCauseFunc fits, and stops the work.
	OnFallback func(error)

	// Panic has the allocator panic with the pool's error, and never use the Go heap.
	// On a goroutine of Arrow's, as in its compute package, that ends the process.
	Panic bool
}

// ArrowAllocator is a memory.Allocator for github.com/apache/arrow-go, 18.8.0 or
// later. Its memory is zeroed and aligned to 64 bytes. It is safe from any goroutine.
//
// Arrow's interface has no error result, so what the pool refuses comes from the Go
// heap. [ArrowAllocator.Fallbacks] counts that, and [ArrowAllocator.Err] and
// [ArrowOptions.OnFallback] report it. A size that the Go heap cannot supply either,
// one that is negative or exceeds a Linux machine's RAM and swap, panics with the
// pool's error.
type ArrowAllocator struct {
	tracker *tracker
	options *ArrowOptions
}

// NewArrowAllocator returns an allocator that draws on pool, which must support
// [mpool.Lookup].
func NewArrowAllocator(pool mpool.Mpool) (*ArrowAllocator, error) {
	return NewArrowAllocatorWith(pool, ArrowOptions{})
}

// NewArrowAllocatorWith is [NewArrowAllocator] with options. A pool can have any
// number of allocators, so each query can have its own.
func NewArrowAllocatorWith(pool mpool.Mpool, options ArrowOptions) (*ArrowAllocator, error) {
	if options.Panic && options.OnFallback != nil {
		return nil, fmt.Errorf("%w: with ArrowOptions.Panic, OnFallback would never be called: set one of them", mpool.ErrInvalid)
	}
	t, err := newTracker(pool)
	if err != nil {
		return nil, fmt.Errorf("making an Arrow allocator: %w", err)
	}
	return &ArrowAllocator{t, &options}, nil
}

// Allocate returns size zero bytes.
func (a *ArrowAllocator) Allocate(size int) []byte {
	if size == 0 {
		return empty
	}
	b, err := mpool.AllocZeroed(a.tracker.pool, size, alignment)
	if err != nil {
		return a.fallBack(size, fmt.Errorf("allocating %d bytes for Arrow: %w", size, err))
	}
	return a.tracker.track(b)
}

func (a *ArrowAllocator) fallBack(size int, refusal error) []byte {
	if a.options.Panic || size < 0 || exceedsMachine(size) {
		panic(refusal)
	}
	err := fmt.Errorf("%w: %w", ErrFallback, refusal)
	mem := a.tracker.allocFromGo(size)
	a.tracker.keepError(err)
	if a.options.OnFallback != nil {
		a.options.OnFallback(err)
	}
	return mem
}

// sparseSize is the size from which a buffer's untouched pages are worth a copy.
const sparseSize = 256 << 10

// Reallocate resizes mem, in place when it can, unless moving leaves many fresh pages
// untouched. Bytes past len(mem) are zero. After a panic mem is as it was.
func (a *ArrowAllocator) Reallocate(size int, mem []byte) []byte {
	old := a.tracker.take(mem)
	allocate := func() []byte { return a.Allocate(size) }
	if size == 0 || old.buffer == (mpool.Buffer{}) || old.start != raw.Addr(mem) {
		return a.move(old, mem, allocate)
	}
	if size >= sparseSize && len(mem) <= size/4 {
		// Realloc does not say which pages are fresh, and this copy costs less than clearing them.
		if b, err := mpool.AllocZeroed(a.tracker.pool, size, alignment); err == nil {
			return a.move(old, mem, func() []byte { return a.tracker.track(b) })
		}
	}
	b, err := a.tracker.pool.Realloc(old.buffer, size)
	switch {
	case err == nil:
		clear(b.Bytes()[min(len(mem), size):])
		return a.tracker.track(b)
	case errors.Is(err, mpool.ErrNoMemory) && size <= len(mem):
		// No smaller block is free, and the larger one will do.
		old.end = old.start + uintptr(size)
		a.tracker.live.add(old)
		return mem[:size:size]
	case errors.Is(err, mpool.ErrInvalid):
		// Another peer holds the block too.
		return a.move(old, mem, allocate)
	}
	err = fmt.Errorf("resizing an Arrow buffer from %d to %d bytes: %w", len(mem), size, err)
	if errors.Is(err, mpool.ErrCorrupt) && !a.options.Panic {
		a.tracker.keepError(err)
		return a.move(old, mem, allocate)
	}
	return a.move(old, mem, func() []byte { return a.fallBack(size, err) })
}

// move copies mem to new memory and frees its allocation, which stays if allocate panics.
func (a *ArrowAllocator) move(old allocation, mem []byte, allocate func() []byte) (moved []byte) {
	defer func() {
		if moved == nil && old != (allocation{}) {
			a.tracker.live.add(old)
		}
	}()
	moved = allocate()
	copy(moved, mem)
	a.tracker.free(old.buffer)
	return moved
}

// Free takes back memory from this allocator, given any slice of it. It leaves other
// memory alone, and reports that in [ArrowAllocator.Err].
func (a *ArrowAllocator) Free(mem []byte) { a.tracker.giveBack(mem) }

// Fallbacks returns how many buffers have come from the Go heap.
func (a *ArrowAllocator) Fallbacks() int64 { return a.tracker.fallbacks.Load() }

// Err returns nil, or the first of each of these: an [ErrFallback], corruption that
// debug mode found, and a failure to free memory that was already freed, that is not
// this allocator's, or that outlived the pool.
func (a *ArrowAllocator) Err() error { return a.tracker.err() }
