package adapt_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/adapt"
)

func TestASliceIsZeroedAndIsItsBuffersMemory(t *testing.T) {
	pool := dirty{openAnon(t, 0)}
	words, b, err := adapt.MakeSlice[uint32](pool, 3)
	testenv.Must(t, err)
	binary.NativeEndian.PutUint32(b.Bytes()[4:], 7)
	again, err := adapt.Slice[uint32](b)
	testenv.Must(t, err)
	again[2] = 9
	if !slices.Equal(words, []uint32{0, 7, 9}) || cap(words) != 3 || cap(again) != 3 {
		t.Errorf("got %v, with capacities of %d and %d", words, cap(words), cap(again))
	}
	_, err = adapt.Slice[uint64](b)
	testenv.WantError(t, err, mpool.ErrInvalid)
	testenv.Must(t, pool.Free(b))
}

func TestLengthsAtTheEdges(t *testing.T) {
	pool := openAnon(t, 64<<10)
	for n, want := range map[int]error{
		0: nil, -1: mpool.ErrInvalid, 1 << 20: mpool.ErrTooLarge, 1<<61 + 1: mpool.ErrTooLarge, math.MaxInt: mpool.ErrTooLarge,
	} {
		s, b, err := adapt.MakeSlice[int64](pool, n)
		testenv.WantError(t, err, want)
		if len(s) != 0 || b != (mpool.Buffer{}) {
			t.Errorf("the length %d gave memory", n)
		}
	}
	_, _, err := adapt.MakeSlice[int64](nil, 1)
	testenv.WantError(t, err, mpool.ErrInvalid)
}

// element wants T refused with the given words, or accepted if there are none.
func element[T any](t *testing.T, pool mpool.Mpool, words string) {
	t.Helper()
	_, b, makeErr := adapt.MakeSlice[T](pool, 2)
	_, sliceErr := adapt.Slice[T](b)
	testenv.Must(t, pool.Free(b))
	for _, err := range []error{makeErr, sliceErr} {
		if words == "" {
			testenv.Must(t, err)
			continue
		}
		testenv.WantError(t, err, mpool.ErrInvalid)
		if !strings.Contains(fmt.Sprint(err), words) {
			t.Errorf("got %v, want %q in it", err, words)
		}
	}
}

func TestOnlyTypesWithoutPointersAreAccepted(t *testing.T) {
	pool := openAnon(t, 0)
	element[[3]complex128](t, pool, "")
	element[atomic.Int64](t, pool, "")
	element[struct {
		_ [0]func()
		N uintptr
	}](t, pool, "")
	element[*int](t, pool, "element has the type *int")
	element[string](t, pool, "string")
	element[[]byte](t, pool, "[]uint8")
	element[map[int]int](t, pool, "map[int]int")
	element[chan int](t, pool, "chan int")
	element[func()](t, pool, "func()")
	element[any](t, pool, "interface {}")
	element[unsafe.Pointer](t, pool, "unsafe.Pointer")
	element[struct {
		N    int
		When [2]time.Time
	}](t, pool, "element.When[0].loc has the type *time.Location")
	element[struct{}](t, pool, "size 0")
}
