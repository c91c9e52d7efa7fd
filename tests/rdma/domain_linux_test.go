package rdma_test

import (
	"os"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/internal/verbs"
	"github.com/mcapool/mcapool/internal/verbs/qp"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/rdma"
	"github.com/mcapool/mcapool/registry"
)

func TestGuestABorrowedDomainOutlivesItsPools(t *testing.T) {
	guestWithQueuePairs(t)
	domain, err := verbs.Open(os.Getenv("MPOOL_RDMA_DEVICE"))
	testenv.Must(t, err)
	link, err := qp.Connect(domain.Pointer, domain.Pointer)
	testenv.Must(t, err)
	borrowed := rdma.Registrar(domain.Pointer)
	for _, component := range []string{"rdma", "anon"} {
		t.Run(component, func(t *testing.T) {
			pool := open(t, "access=remote_write components="+component, registry.WithRegistrar(borrowed))
			if domainOf(t, pool) != domain.Pointer {
				t.Error("the pool has another domain")
			}
			operation(link.Write).moves(t, alloc(t, pool), alloc(t, pool))
		})
	}
	_, err = rdma.Open(rdma.Options{Device: "other", Pool: base.Options{Registrar: borrowed}})
	testenv.WantError(t, err, mpool.ErrInvalid, `"other"`, domain.Device().Name)
	testenv.Must(t, link.Close())
	testenv.Must(t, domain.Close())
}

func TestGuestAKeyIsUselessInAnotherPoolsDomain(t *testing.T) {
	guestWithQueuePairs(t)
	pool, other := open(t, ""), open(t, "access=remote_write")
	operation(connect(t, pool, pool).Write).isDenied(t, alloc(t, pool), alloc(t, other))
}

func TestGuestFinalizeEndsPinsDomainAndDevice(t *testing.T) {
	guest(t)
	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		testenv.Must(t, err)
		return len(entries)
	}
	for _, settings := range append([]string{"components=anon registrar=rdma"}, lifecycles...) {
		files, pinned := descriptors(), vmPin(t)
		testenv.WantError(t, errOf(rdma.Open(rdma.Options{Size: -1})), mpool.ErrInvalid, "rdma.size")
		pool := open(t, settings)
		leaked, err := pool.Alloc(payload, 0)
		testenv.Must(t, err)
		register(t, pool, make([]byte, payload), mpool.LocalWrite)
		if vmPin(t) < pinned+2*payload {
			t.Fatalf("%s: VmPin rose only from %d to %d", settings, pinned, vmPin(t))
		}
		testenv.WantError(t, pool.Finalize(), mpool.ErrLeak)
		scramble(leaked.Bytes())
		if descriptors() != files || vmPin(t) != pinned {
			t.Errorf("%s: descriptors went from %d to %d, and VmPin from %d to %d", settings, files, descriptors(), pinned, vmPin(t))
		}
		testenv.WantError(t, errOf(rdma.ProtectionDomain(pool)), mpool.ErrClosed)
	}
}

func TestGuestFinalizeLeavesADomainThatHasQueuePairs(t *testing.T) {
	guestWithQueuePairs(t)
	pool := open(t, "")
	domain, link := verbs.Domain{Pointer: domainOf(t, pool)}, connect(t, pool, pool)
	testenv.WantError(t, pool.Finalize(), mpool.ErrLeak, "destroy its queue pairs")
	testenv.Must(t, link.Close())
	testenv.Must(t, domain.Close())
}

// The SoftRoCE tests need the devices that scripts/guest.sh adds.

func TestGuestSoftRoCETwoPoolsUseTwoDevices(t *testing.T) {
	guest(t)
	for _, device := range []string{"rxe0", "rxe1"} {
		pool := open(t, "access=remote_write rdma.device="+device)
		if got := (verbs.Domain{Pointer: domainOf(t, pool)}).Device().Name; got != device {
			t.Errorf("asked for %s and got %s", device, got)
		}
		operation(connect(t, pool, pool).Write).moves(t, alloc(t, pool), alloc(t, pool))
	}
}

func TestGuestSoftRoCEAnUnusableDeviceIsExplainedOrPassedOver(t *testing.T) {
	guest(t)
	testenv.WantError(t, errOf(rdma.Open(rdma.Options{Device: "down0"})), mpool.ErrUnavailable, "down0: no active port")
	testenv.WantError(t, errOf(rdma.Open(rdma.Options{Device: "mlx5_9"})), mpool.ErrUnavailable, "mlx5_9", "rxe0, rxe1")
	if got := (verbs.Domain{Pointer: domainOf(t, open(t, ""))}).Device().Name; got != "rxe0" {
		t.Errorf("the default device is %s, want the first that is active", got)
	}
}
