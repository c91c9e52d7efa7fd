package plugins

import (
	"errors"
	"fmt"
	"runtime"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/plugin"
)

// killPinner kills the plugin, and waits until b shows it.
func killPinner(t *testing.T, path string, b mpool.Buffer) {
	t.Helper()
	kill(t, latest(path))
	eventually(t, "the loss of the pin", func() bool {
		_, pinned := b.Registration()
		return !pinned
	})
}

func TestEveryBufferAfterAPinningPluginsDeathHasItsSuccessorsKey(t *testing.T) {
	for _, o := range []base.Options{{}, {Debug: true}, {Allocator: base.Direct}} {
		t.Run(fmt.Sprint(o.Allocator, " debug=", o.Debug), func(t *testing.T) {
			r := newRig(t)
			path := r.plugin("a")
			p := r.open(plugin.Options{Path: path, Params: pinning, Pool: o})
			wantPinned := func(b mpool.Buffer) mpool.Buffer {
				t.Helper()
				if reg, ok := b.Registration(); !ok || int(reg.RKey()) != latest(path) {
					t.Fatalf("a buffer of %d bytes has the key %d, %v, want that of process %d", len(b.Bytes()), reg.RKey(), ok, latest(path))
				}
				return b
			}
			sizes := []int{100, 5000, 64 << 10, 128 << 10}
			var old []mpool.Buffer
			for _, size := range sizes {
				old = append(old, painted(t, p, size, 1), painted(t, p, size, 1))
				testenv.Must(t, p.Free(painted(t, p, size, 1))) // into a cache
			}
			killPinner(t, path, old[0])

			for i, size := range sizes {
				first := wantPinned(painted(t, p, size, 2))
				testenv.Must(t, p.Free(old[2*i]))
				testenv.WantError(t, p.Free(old[2*i]), mpool.ErrStale)
				second := wantPinned(painted(t, p, size, 2))
				shrunk, err := p.Realloc(old[2*i+1], size-1)
				testenv.Must(t, err)
				if !intact(wantPinned(shrunk), 1) {
					t.Error("Realloc changed the contents")
				}
				testenv.Must(t, errors.Join(p.Free(first), p.Free(second), p.Free(shrunk)))
			}
			testenv.Must(t, p.Finalize())
		})
	}
}

func TestABlockThatLostItsPinIsNotGrantedAgainAfterFreeSlice(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // all calls use one cache
	r := newRig(t)
	path := r.plugin("a")
	p := r.open(plugin.Options{Path: path, Params: pinning})
	old := painted(t, p, 100, 1)
	killPinner(t, path, old)

	first := painted(t, p, 100, 2)
	testenv.Must(t, mpool.FreeSlice(p, old.Bytes()))
	second := painted(t, p, 100, 2)
	if _, pinned := second.Registration(); !pinned {
		t.Error("a new buffer is not pinned")
	}
	testenv.Must(t, errors.Join(p.Free(first), p.Free(second), p.Finalize()))
}

func TestAllocRefusesWhileItCannotPinAgain(t *testing.T) {
	r := newRig(t)
	path := r.plugin("a")
	p := r.open(plugin.Options{Path: path, Params: pinning, Size: mib})
	old := painted(t, p, 100, 1)
	killPinner(t, path, old)
	testenv.WantError(t, allocError(p, 100), mpool.ErrNoMemory, "lost their pins", "plugin.size")

	r.inject(path, "exit")
	testenv.Must(t, p.Free(old))
	testenv.WantError(t, allocError(p, 100), mpool.ErrUnavailable, path)
	r.inject(path, "")
	eventually(t, "all of the pool, pinned", func() bool {
		b, _ := p.Alloc(mib, 0)
		_, pinned := b.Registration()
		return pinned
	})
}
