package heap

import (
	"bytes"
	"errors"
	"runtime"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

func TestARefusalReadsNoBlockOfAFullPool(t *testing.T) {
	h := newPrivate(t, 16*format.UnitSize, true)
	var last mpool.Buffer
	for range 16 * format.UnitSize / 64 {
		last = must(h.Alloc(64, 0))
	}
	refuse := func(size int) {
		t.Helper()
		if _, err := h.Alloc(size, 0); !errors.Is(err, mpool.ErrNoMemory) {
			t.Fatalf("%d bytes from a full pool: %v", size, err)
		}
	}
	refuse(64) // this one sweeps

	// A scan would now fault.
	r := h.allRegions()[0]
	entries := smallEntries(r)
	ok(t, unix.Mprotect(entries, unix.PROT_NONE))
	for _, size := range []int{64, 4096, format.UnitSize, 16 * format.UnitSize} {
		refuse(size)
	}
	ok(t, unix.Mprotect(entries, unix.PROT_READ|unix.PROT_WRITE))

	ok(t, h.Free(last))
	h.dropCaches() // as if another peer had freed it
	must(h.Alloc(64, 0))
}

func TestTheFastPathWritesNothingSharedButItsBlock(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	h := newPrivate(t, format.UnitSize, true)
	ok(t, h.Free(must(h.Alloc(64, 0))))
	r := h.allRegions()[0]
	e := r.Entry(format.ClassOf(64), 0)
	snapshot := func() []byte {
		saved := *(*[2]uint64)(unsafe.Pointer(e))
		clear((*[2]uint64)(unsafe.Pointer(e))[:])
		defer func() { *(*[2]uint64)(unsafe.Pointer(e)) = saved }()
		return bytes.Join([][]byte{r.Bytes, bytesOf(h), bytesOf(h.Pool), bytesOf(r)}, nil)
	}
	idle := snapshot()
	b := must(h.Alloc(64, 0))
	if !bytes.Equal(snapshot(), idle) {
		t.Error("Alloc wrote to more than its block's entry and its P's cache")
	}
	ok(t, h.Free(b))
	if !bytes.Equal(snapshot(), idle) {
		t.Error("Free wrote to more than its block's entry and its P's cache")
	}
}

func bytesOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

// smallEntries returns the pages with the entries of r's smallest blocks.
func smallEntries(r *region) []byte {
	pages := slices.Collect(r.EntryPages(0, r.NumUnits(), sys.PageSize))
	return pages[len(pages)-1]
}
