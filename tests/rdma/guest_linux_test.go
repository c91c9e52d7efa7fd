package rdma_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/internal/verbs/qp"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/mpooltest"
	"github.com/mcapool/mcapool/mpool/rdma"
	"github.com/mcapool/mcapool/registry"
)

const (
	mib = 1 << 20
	// payload spans pages and packets, and ends on neither's edge.
	payload = 70_001
)

var lifecycles = []string{"leave_pinned=true", "leave_pinned=false"}

// guest is for tests that need a device. Each must unpin all that it pins.
func guest(t *testing.T) {
	t.Helper()
	if os.Getenv("MCAPOOL_GUEST") != "1" {
		t.Skip("needs an RDMA device: `make guest` runs it")
	}
	before := vmPin(t)
	t.Cleanup(func() {
		if after := vmPin(t); after != before {
			t.Errorf("VmPin went from %d to %d bytes", before, after)
		}
	})
}

// guestWithQueuePairs is guest for tests that move bytes or ask for remote rights. They
// skip a NIC that cannot, but never the guest's own device, which is not chosen by name.
func guestWithQueuePairs(t *testing.T) {
	t.Helper()
	guest(t)
	if os.Getenv("MPOOL_RDMA_DEVICE") == "" {
		return
	}
	pd := domainOf(t, open(t, ""))
	link, err := qp.Connect(pd, pd)
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	}
	testenv.Must(t, err)
	testenv.Must(t, link.Close())
}

func vmPin(t *testing.T) int {
	t.Helper()
	status, err := os.ReadFile("/proc/self/status")
	testenv.Must(t, err)
	_, value, _ := strings.Cut(string(status), "VmPin:")
	var kib int
	testenv.Must(t, errOf(fmt.Sscan(value, &kib)))
	return kib << 10
}

// open returns a pool that ends with the test. Its component is rdma by default.
func open(t *testing.T, settings string, options ...registry.Option) mpool.Mpool {
	t.Helper()
	if !strings.Contains(settings, "components=") {
		settings += " components=rdma"
	}
	pool, err := configure(settings, options...)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, pool.Finalize()) })
	return pool
}

func domainOf(t *testing.T, pool mpool.Mpool) unsafe.Pointer {
	t.Helper()
	pd, err := rdma.ProtectionDomain(pool)
	testenv.Must(t, err)
	return pd
}

func connect(t *testing.T, near, far mpool.Mpool) *qp.Link {
	t.Helper()
	link, err := qp.Connect(domainOf(t, near), domainOf(t, far))
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, link.Close()) })
	return link
}

// memory is bytes and their keys.
type memory struct {
	bytes []byte
	key   mpool.Registration
}

var noise = rand.NewChaCha8([32]byte{})

func scramble(mem []byte) []byte {
	_, _ = noise.Read(mem) // cannot fail
	return mem
}

// fill gives b contents that nothing else has.
func fill(t *testing.T, b mpool.Buffer) memory {
	t.Helper()
	key, pinned := b.Registration()
	if native, _ := key.Native().(unsafe.Pointer); !pinned || native == nil {
		t.Fatalf("the buffer has no ibv_mr: %+v", key)
	}
	return memory{scramble(b.Bytes()), key}
}

func alloc(t *testing.T, pool mpool.Mpool) memory {
	t.Helper()
	b, err := pool.Alloc(payload, 0)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, pool.Free(b)) })
	return fill(t, b)
}

func register(t *testing.T, pool mpool.Mpool, mem []byte, access mpool.Access) memory {
	t.Helper()
	key, err := pool.Register(mem, access)
	testenv.Must(t, err)
	return memory{mem, key}
}

func mapPages(t *testing.T, size, protection int) []byte {
	t.Helper()
	mem, err := unix.Mmap(-1, 0, size, protection, unix.MAP_PRIVATE|unix.MAP_ANON)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, unix.Munmap(mem)) })
	return mem
}

// An operation is Write, Read or Send of a link.
type operation func(near, far mpool.Registration) error

func (op operation) moves(t *testing.T, near, far memory) {
	t.Helper()
	scramble(near.bytes)
	testenv.Must(t, op(near.key, far.key))
	if !bytes.Equal(near.bytes, far.bytes) {
		t.Fatal("the two ends differ")
	}
}

func (op operation) isDenied(t *testing.T, near, far memory) {
	t.Helper()
	nearBefore, farBefore := bytes.Clone(near.bytes), bytes.Clone(far.bytes)
	testenv.WantError(t, op(near.key, far.key), mpool.ErrUnavailable, "remote access error")
	if !bytes.Equal(near.bytes, nearBefore) || !bytes.Equal(far.bytes, farBefore) {
		t.Fatal("a denied operation changed memory")
	}
}

func TestGuestConformance(t *testing.T) {
	guest(t)
	testenv.Shorten(t)
	for _, lifecycle := range lifecycles {
		t.Run(lifecycle, func(t *testing.T) {
			mpooltest.Run(t, mpooltest.Config{Open: func(t *testing.T, size int) mpool.Mpool {
				t.Helper()
				pool, err := configure(fmt.Sprintf("components=rdma rdma.size=%d %s", size, lifecycle))
				testenv.Must(t, err)
				// The suite would skip its full-pool checks if the cap went unreported.
				if s, err := mpool.StatsOf(pool); err != nil || s.CapacityBytes != int64(size) {
					t.Fatalf("StatsOf = %+v, %v, want a capacity of %d", s, err, size)
				}
				return pool
			}})
		})
	}
}
