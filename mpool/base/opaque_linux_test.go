package base_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/adapt"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/mpooltest"
)

// A gpu hands out PROT_NONE pages, and keeps their contents in a second mapping.
type gpu struct {
	mu      sync.RWMutex
	regions []gpuRegion // by address
	onCopy  atomic.Pointer[func() error]
	closed  atomic.Bool
}

type gpuRegion struct {
	start    uintptr
	contents []byte
}

// above returns the index of the first region that starts above mem.
func (d *gpu) above(mem []byte) int {
	return sort.Search(len(d.regions), func(i int) bool { return d.regions[i].start > raw.Addr(mem) })
}

func (d *gpu) Map(size, align int) (base.Region, error) {
	r, err := base.Anonymous().Map(2*size, align)
	if err != nil {
		return r, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.regions = slices.Insert(d.regions, d.above(r.Bytes), gpuRegion{raw.Addr(r.Bytes), r.Bytes[size:]})
	return base.Region{Bytes: r.Bytes[:size], Native: r}, unix.Mprotect(r.Bytes[:size], unix.PROT_NONE)
}

func (d *gpu) Unmap(r base.Region) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := d.above(r.Bytes)
	d.regions = slices.Delete(d.regions, i-1, i)
	return base.Anonymous().Unmap(r.Native.(base.Region))
}

// reach returns where the contents of mem are.
func (d *gpu) reach(mem []byte) []byte {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if i := d.above(mem); i > 0 {
		if r := d.regions[i-1]; raw.Overlaps(mem, r.start, len(r.contents)) {
			return r.contents[raw.Addr(mem)-r.start:][:len(mem)]
		}
	}
	return mem
}

func (d *gpu) Copy(dst, src []byte) error {
	if len(dst) == 0 || len(dst) != len(src) || raw.Overlaps(dst, raw.Addr(src), len(src)) {
		return fmt.Errorf("bad copy of %d bytes at %p to %d at %p", len(src), src, len(dst), dst)
	}
	if f := d.onCopy.Load(); f != nil {
		if err := (*f)(); err != nil {
			return err
		}
	}
	copy(d.reach(dst), d.reach(src))
	return nil
}

func (d *gpu) Close() error {
	d.closed.Store(true)
	return nil
}

var errDevice = errors.New("the device fell off the bus")

// failCopy makes all copies after the next n fail.
func (d *gpu) failCopy(n int) {
	d.onCopy.Store(new(func() error {
		if n--; n < 0 {
			return errDevice
		}
		return nil
	}))
}

// A pagedGPU is a base.Pager.
type pagedGPU struct{ *gpu }

func (pagedGPU) Commit(base.Region, int, int) error { return nil }

func (d pagedGPU) Release(r base.Region, offset, size int) error {
	return unix.Madvise(d.reach(r.Bytes[offset:][:size]), unix.MADV_DONTNEED)
}

// deviceKeys is a registrar that knows the device.
type deviceKeys struct{ last atomic.Uint32 }

func (k *deviceKeys) Pin([]byte, mpool.Access) (base.Pinned, error) {
	return base.Pinned{LKey: k.last.Add(1)}, nil
}

func (*deviceKeys) Unpin(base.Pinned) error { return nil }

func openOpaque(t *testing.T, source base.Source, spec base.Spec, options base.Options) mpool.Mpool {
	t.Helper()
	spec.Opaque = source.(base.Copier)
	p, err := base.New(source, spec, options)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, p.Finalize()) })
	return p
}

// eachOpaqueMode runs test with both allocators, in debug mode and out of it.
func eachOpaqueMode(t *testing.T, test func(*testing.T, base.Options)) {
	t.Helper()
	for _, allocator := range []base.Allocator{base.Bucket, base.Direct} {
		for _, debug := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s,debug=%t", allocator, debug), func(t *testing.T) { test(t, base.Options{Allocator: allocator, Debug: debug}) })
		}
	}
}

func allocOpaque(t *testing.T, p mpool.Mpool, size int) mpool.Buffer {
	t.Helper()
	b, err := p.Alloc(size, 0)
	testenv.Must(t, err)
	testenv.Must(t, mpool.Copy(p, b.Bytes(), bytes.Repeat([]byte{7}, size)))
	return b
}

func TestOpaqueMemoryConforms(t *testing.T) {
	for name, options := range map[string]base.Options{
		"paged":         {},
		"pinned, debug": {Registrar: new(deviceKeys), Debug: true},
		"direct":        {Allocator: base.Direct},
	} {
		t.Run(name, func(t *testing.T) {
			d := new(gpu)
			source, spec := base.Source(d), base.Spec{}
			if name == "paged" {
				source, spec.ZeroPages = pagedGPU{d}, true
			}
			mpooltest.Run(t, mpooltest.Config{Copy: d.Copy, Open: func(t *testing.T, size int) mpool.Mpool {
				t.Helper()
				spec.Size = size
				return openOpaque(t, source, spec, options)
			}})
		})
	}
}

func TestAFailedCopyLosesNoBuffer(t *testing.T) {
	eachOpaqueMode(t, func(t *testing.T, options base.Options) {
		t.Helper()
		for name, call := range map[string]func(mpool.Mpool, mpool.Buffer) (mpool.Buffer, error){
			"grow":   func(p mpool.Mpool, b mpool.Buffer) (mpool.Buffer, error) { return p.Realloc(b, 200_000) },
			"shrink": func(p mpool.Mpool, b mpool.Buffer) (mpool.Buffer, error) { return p.Realloc(b, 100) },
			"zero": func(p mpool.Mpool, b mpool.Buffer) (mpool.Buffer, error) {
				zeroed, err := mpool.AllocZeroed(p, 200_000, 0)
				return b, errors.Join(err, p.Free(zeroed))
			},
			"zero behind a wrapper": func(p mpool.Mpool, b mpool.Buffer) (mpool.Buffer, error) {
				zeroed, err := mpool.AllocZeroed(struct{ mpool.Mpool }{p}, 200_000, 0)
				return b, errors.Join(err, p.Free(zeroed))
			},
		} {
			// The device fails at each of the call's copies in turn.
			for n := 0; ; n++ {
				d := new(gpu)
				p := openOpaque(t, d, base.Spec{}, options)
				b := allocOpaque(t, p, 10_000)
				d.failCopy(n)
				resized, err := call(p, b)
				d.onCopy.Store(nil)
				if err == nil {
					b = resized
				}
				if got := d.reach(b.Bytes()); bytes.Count(got[:min(len(got), 10_000)], []byte{7}) != min(len(got), 10_000) {
					t.Fatalf("%s, copy %d: the contents changed", name, n)
				}
				err = errors.Join(err, p.Free(b))
				testenv.Must(t, p.Finalize())
				if err == nil && n > 0 {
					break
				}
				testenv.WantError(t, err, errDevice, "could not copy")
				if errors.Is(err, mpool.ErrStale) || errors.Is(err, mpool.ErrCorrupt) {
					t.Fatalf("%s, copy %d: %v", name, n, err)
				}
			}
		}
	})
}

func TestAFailedCopyKeepsARegisteredBuffer(t *testing.T) {
	d := new(gpu)
	p := openOpaque(t, d, base.Spec{}, base.Options{})
	other := openOpaque(t, new(gpu), base.Spec{}, base.Options{Registrar: new(deviceKeys)})
	b := allocOpaque(t, p, 1000)
	r, err := other.Register(b.Bytes(), mpool.LocalWrite)
	testenv.Must(t, err)
	d.failCopy(0)
	_, err = p.Realloc(b, 1001)
	testenv.WantError(t, err, errDevice)
	testenv.Must(t, errors.Join(p.Free(b), other.Deregister(r)))
}

func TestOpaqueContentsDoNotSlide(t *testing.T) {
	p := openOpaque(t, pagedGPU{new(gpu)}, base.Spec{Size: 4 << 20}, base.Options{})
	below, b := allocOpaque(t, p, 1<<20), allocOpaque(t, p, 3<<20)
	testenv.Must(t, p.Free(below))
	_, err := p.Realloc(b, 4<<20)
	testenv.WantError(t, err, mpool.ErrNoMemory)
	testenv.WantError(t, mpool.Copy(p, b.Bytes(), b.Bytes()[1:]), mpool.ErrInvalid, "overlap")
	testenv.Must(t, p.Free(b))
}

func TestDebugModeWatchesOpaqueMemory(t *testing.T) {
	const size = 300_000
	d := new(gpu)
	p := openOpaque(t, d, base.Spec{}, base.Options{Debug: true})
	b := allocOpaque(t, p, size)
	mem := d.reach(unsafe.Slice(unsafe.SliceData(b.Bytes()), size+2))
	mem[size+1] = 1
	testenv.WantError(t, p.Free(b), mpool.ErrCorrupt, "overrun", "offset 300001")
	mem[size-1] = 1
	testenv.WantError(t, mpool.Trim(p), mpool.ErrCorrupt, "write after free", "offset 299999")
}

func TestWhatWouldTouchOpaqueMemoryIsRefused(t *testing.T) {
	const why = "the CPU cannot touch"
	for _, options := range []base.Options{{Registrar: base.Mlock()}, {NUMA: base.NUMA{Nodes: []int{0}}}, {NUMA: base.NUMA{Policy: base.Interleave}}} {
		d := new(gpu)
		testenv.WantError(t, base.Validate(base.Spec{Opaque: d}, options), mpool.ErrInvalid, why)
		_, err := base.New(d, base.Spec{Opaque: d}, options)
		testenv.WantError(t, err, mpool.ErrInvalid, why)
	}
	ordinary, err := base.New(base.Anonymous(), base.Spec{}, base.Options{})
	testenv.Must(t, err)
	defer func() { testenv.Must(t, ordinary.Finalize()) }()
	eachOpaqueMode(t, func(t *testing.T, options base.Options) {
		t.Helper()
		p := mpool.Observe(openOpaque(t, new(gpu), base.Spec{}, options), mpool.Hooks{})
		b := allocOpaque(t, p, 64)
		refused := func(_ any, err error) {
			t.Helper()
			testenv.WantError(t, err, errors.ErrUnsupported, why)
		}
		refused(p.Register(b.Bytes(), mpool.LocalWrite))
		refused(ordinary.Register(b.Bytes(), mpool.LocalWrite))
		refused(adapt.NewArrowAllocator(p))
		refused(adapt.NewBufferPool(p, 0))
		refused(adapt.NewChunkedBuffer(t.Context(), p, adapt.ChunkedOptions{}))
		refused(adapt.Slice[int32](b))
		_, _, err := adapt.MakeSlice[int32](p, 1)
		refused(nil, err)
		hidden := struct{ mpool.Mpool }{p} // it has no Unwrap
		_, _, err = adapt.MakeSlice[int32](hidden, 1)
		refused(nil, err)
		chunked, err := adapt.NewChunkedBuffer(t.Context(), hidden, adapt.ChunkedOptions{})
		testenv.Must(t, err)
		refused(chunked.Write([]byte{1}))
		_, err = mpool.Transfer(p, b)
		testenv.WantError(t, err, errors.ErrUnsupported)
		testenv.WantError(t, mpool.Copy(hidden, b.Bytes(), []byte{1}), errors.ErrUnsupported)
		testenv.Must(t, p.Free(b))
	})
}

func TestOpaqueMemoryGetsNoAdvice(t *testing.T) {
	p := openOpaque(t, pagedGPU{new(gpu)}, base.Spec{Size: 4 << 20}, base.Options{})
	kept := allocOpaque(t, p, 100_000)
	testenv.Must(t, errors.Join(p.Free(allocOpaque(t, p, 1<<20)), mpool.Trim(p)))
	testenv.WantError(t, p.Finalize(), mpool.ErrLeak)
	smaps, err := os.ReadFile("/proc/self/smaps")
	testenv.Must(t, err)
	var from, to uintptr
	for line := range strings.Lines(string(smaps)) {
		if first, _, _ := strings.Cut(line, " "); strings.Contains(first, "-") {
			_, err := fmt.Sscanf(first, "%x-%x", &from, &to)
			testenv.Must(t, err)
		} else if first == "VmFlags:" && from <= kept.Addr() && kept.Addr() < to {
			if strings.Contains(line, " nh") || to-from < 4<<20 {
				t.Fatalf("the region is now %d bytes with %s", to-from, line)
			}
			return
		}
	}
	t.Fatal("the leaked buffer is not mapped")
}

func TestFinalizeWaitsForACopy(t *testing.T) {
	d := new(gpu)
	p := openOpaque(t, d, base.Spec{}, base.Options{})
	b := allocOpaque(t, p, 100)
	finalized := make(chan error)
	d.onCopy.Store(new(func() error {
		go func() { finalized <- p.Finalize() }()
		time.Sleep(50 * time.Millisecond)
		if d.closed.Load() {
			return errors.New("the source was closed during a copy")
		}
		return nil
	}))
	testenv.Must(t, mpool.Copy(p, b.Bytes(), []byte{1}))
	testenv.WantError(t, <-finalized, mpool.ErrLeak)
}
