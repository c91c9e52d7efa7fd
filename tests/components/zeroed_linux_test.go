package components

import (
	"errors"
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/adapt"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/registry"
)

// resident returns how many bytes of mem are in RAM. It starts at a page.
func resident(t *testing.T, mem []byte) (size int) {
	t.Helper()
	pages := make([]byte, (len(mem)+os.Getpagesize()-1)/os.Getpagesize())
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mem[0])), uintptr(len(mem)), uintptr(unsafe.Pointer(&pages[0])))
	if errno != 0 {
		t.Fatal(errno)
	}
	for _, page := range pages {
		size += int(page&1) * os.Getpagesize()
	}
	return size
}

func TestAConfiguredPoolHasTheFastForms(t *testing.T) {
	for _, component := range []string{"anon", "sm", "hugepage"} {
		t.Run(component, func(t *testing.T) {
			p, err := registry.Open(must(config.Load(config.Set("mpool", component), config.Set("mpool_sm_dir", t.TempDir()),
				config.Set("mpool_hugepage_transparent", "true"))), "")
			if component == "hugepage" && errors.Is(err, mpool.ErrUnavailable) {
				t.Skip(err)
			}
			testenv.Must(t, err)
			_, frees := p.(mpool.FreeSlicePool)
			if _, zeroes := p.(mpool.AllocZeroedPool); !frees || !zeroes {
				t.Errorf("%T has FreeSlice: %t, AllocZeroed: %t", p, frees, zeroes)
			}
			testenv.Must(t, p.Finalize())
		})
	}
}

func TestZerosLeaveFreshPagesUntouched(t *testing.T) {
	const size = 32 * mib
	private := func(o base.Options) func() (mpool.Mpool, error) {
		return func() (mpool.Mpool, error) { return anon.Open(anon.Options{Pool: o}) }
	}
	arrow := func(t *testing.T, p mpool.Mpool) *adapt.ArrowAllocator {
		a, err := adapt.NewArrowAllocator(p)
		testenv.Must(t, err)
		return a
	}
	for pool, open := range map[string]func() (mpool.Mpool, error){
		"anon":     private(base.Options{}),
		"direct":   private(base.Options{Allocator: base.Direct}),
		"debug":    private(base.Options{Debug: true}),
		"observed": func() (mpool.Mpool, error) { return mpool.Observe(must(anon.Open(anon.Options{})), mpool.Hooks{}), nil },
		"sm":       func() (mpool.Mpool, error) { return sm.Open(sm.Options{Size: 2 * size, Backing: sm.Memfd}) },
	} {
		for call, zeros := range map[string]func(*testing.T, mpool.Mpool) []byte{
			"AllocZeroed": func(_ *testing.T, p mpool.Mpool) []byte { return must(mpool.AllocZeroed(p, size, 0)).Bytes() },
			"MakeSlice": func(t *testing.T, p mpool.Mpool) []byte {
				mem, _, err := adapt.MakeSlice[byte](p, size)
				testenv.Must(t, err)
				return mem
			},
			"Allocate": func(t *testing.T, p mpool.Mpool) []byte { return arrow(t, p).Allocate(size) },
			"Reallocate": func(t *testing.T, p mpool.Mpool) []byte {
				a := arrow(t, p)
				return a.Reallocate(size, a.Allocate(100))
			},
		} {
			t.Run(pool+"/"+call, func(t *testing.T) {
				p := must(open())
				mem := zeros(t, p)
				// A copy or a guard may bring in a transparent huge page at either end.
				if n := resident(t, mem); n > 4*mib {
					t.Errorf("%d of %d bytes are resident", n, size)
				}
				testenv.Must(t, mpool.FreeSlice(p, mem))
				testenv.Must(t, p.Finalize())
			})
		}
	}
}
