package rdma_test

import (
	"os"
	"runtime"
	"testing"
	"unsafe"
	"weak"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
)

func TestGuestSendWriteAndReadMoveBytesBetweenBuffers(t *testing.T) {
	guestWithQueuePairs(t)
	for _, lifecycle := range lifecycles {
		t.Run(lifecycle, func(t *testing.T) {
			near, far := open(t, lifecycle), open(t, lifecycle+" access=remote_read,remote_write,remote_atomic")
			a, b, link := alloc(t, near), alloc(t, far), connect(t, near, far)
			for _, op := range []operation{link.Send, link.Write, link.Read} {
				op.moves(t, a, b)
			}

			small, err := far.Alloc(100, 0)
			testenv.Must(t, err)
			grown, err := far.Realloc(small, payload)
			testenv.Must(t, err)
			operation(link.Write).moves(t, a, fill(t, grown))
			testenv.Must(t, far.Free(grown))
		})
	}
}

func TestGuestEachRemoteRightIsOptIn(t *testing.T) {
	guestWithQueuePairs(t)
	for _, access := range []string{"local_write", "remote_read", "remote_atomic"} {
		pool := open(t, "access="+access)
		operation(connect(t, pool, pool).Write).isDenied(t, alloc(t, pool), alloc(t, pool))
	}
	pool := open(t, "access=remote_write")
	operation(connect(t, pool, pool).Read).isDenied(t, alloc(t, pool), alloc(t, pool))
}

func TestGuestFreeUnpinsExactlyItsBufferAndKillsItsKey(t *testing.T) {
	guestWithQueuePairs(t)
	pool := open(t, "leave_pinned=false access=remote_write")
	source, write := alloc(t, pool), operation(connect(t, pool, pool).Write)
	before, page := vmPin(t), os.Getpagesize()
	b, err := pool.Alloc(payload, 0)
	testenv.Must(t, err)
	if got, want := vmPin(t)-before, (payload+page-1)/page*page; got != want {
		t.Errorf("Alloc pinned %d bytes, want %d", got, want)
	}
	target := fill(t, b)
	write.moves(t, source, target)
	testenv.Must(t, pool.Free(b))
	if after := vmPin(t); after != before {
		t.Errorf("VmPin is %d after Free, and was %d before Alloc", after, before)
	}
	write.isDenied(t, source, memory{key: target.key})
}

func TestGuestARegionIsPinnedOnceAndTrimLeavesItsKeyWorking(t *testing.T) {
	guestWithQueuePairs(t)
	pool := open(t, "access=remote_write")
	source, write := alloc(t, pool), operation(connect(t, pool, pool).Write)
	const count = 40
	var spare []mpool.Buffer
	regions := map[any]bool{}
	for i := range count {
		b, err := pool.Alloc(payload, 0)
		testenv.Must(t, err)
		regions[fill(t, b).key.Native()] = true
		if i%10 == 0 {
			t.Cleanup(func() { testenv.Must(t, pool.Free(b)) })
		} else {
			spare = append(spare, b)
		}
	}
	pinned := vmPin(t)
	for _, b := range spare {
		testenv.Must(t, pool.Free(b))
	}
	if len(regions) > count/4 || vmPin(t) != pinned {
		t.Errorf("%d buffers had %d pins, and Free took VmPin from %d to %d", count, len(regions), pinned, vmPin(t))
	}
	// Had Trim released pages of a pinned region, the device would write to the old ones.
	testenv.Must(t, mpool.Trim(pool))
	for range spare {
		write.moves(t, source, alloc(t, pool))
	}
}

func TestGuestAGoSliceIsReachableUntilDeregistered(t *testing.T) {
	guestWithQueuePairs(t)
	pool := open(t, "")
	source, write := alloc(t, pool), operation(connect(t, pool, pool).Write)
	target := register(t, pool, make([]byte, payload), mpool.RemoteWrite)
	key, object := target.key, weak.Make(&target.bytes[0])
	runtime.GC()
	write.moves(t, source, target)
	testenv.Must(t, pool.Deregister(key))
	write.isDenied(t, source, memory{key: key})
	runtime.GC()
	if object.Value() != nil {
		t.Error("the slice is still pinned after Deregister")
	}
}

func TestGuestACachedPinGrantsNoMoreThanWasAsked(t *testing.T) {
	guestWithQueuePairs(t)
	pool := open(t, "")
	source, mem := alloc(t, pool), mapPages(t, 2*payload, unix.PROT_READ|unix.PROT_WRITE)
	testenv.Must(t, mpool.Cache(pool, mem))
	wide := register(t, pool, mem, mpool.RemoteWrite)
	testenv.Must(t, pool.Deregister(wide.key))

	local := register(t, pool, mem[:payload], mpool.LocalWrite)
	operation(connect(t, pool, pool).Write).isDenied(t, source, local)
	narrow := register(t, pool, mem[:payload], mpool.RemoteWrite)
	if narrow.key.RKey() == wide.key.RKey() {
		t.Error("half of the range got the key to all of it")
	}
	testenv.Must(t, pool.Deregister(local.key))
	testenv.Must(t, pool.Deregister(narrow.key))

	testenv.Must(t, mpool.Uncache(pool, mem))
	operation(connect(t, pool, pool).Write).isDenied(t, source, wide)
}

func TestGuestMemoryMappedAgainGetsAKeyToItsNewPages(t *testing.T) {
	guestWithQueuePairs(t)
	const protection = unix.PROT_READ | unix.PROT_WRITE
	pool := open(t, "")
	source, send := alloc(t, pool), operation(connect(t, pool, pool).Send)
	mem := mapPages(t, payload, protection)
	old := register(t, pool, mem, mpool.LocalWrite)
	testenv.Must(t, errOf(unix.MmapPtr(-1, 0, unsafe.Pointer(&mem[0]), payload, protection, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_FIXED)))
	fresh := register(t, pool, mem, mpool.LocalWrite)
	send.moves(t, source, fresh)
	testenv.Must(t, pool.Deregister(old.key))
	testenv.Must(t, pool.Deregister(fresh.key))
}

func TestGuestAFailedPinLeaksNothing(t *testing.T) {
	guest(t)
	pool := open(t, "")
	mem := mapPages(t, mib, unix.PROT_READ|unix.PROT_WRITE)
	testenv.Must(t, unix.Mprotect(mem[mib/2:], unix.PROT_READ))
	before := vmPin(t)
	testenv.WantError(t, errOf(pool.Register(mem, mpool.LocalWrite)), mpool.ErrInvalid, "writable")
	if stats, err := mpool.StatsOf(pool); err != nil || stats.PinnedBytes != 0 || vmPin(t) != before {
		t.Fatalf("StatsOf = %+v, %v, and VmPin went from %d to %d", stats, err, before, vmPin(t))
	}
	testenv.Must(t, pool.Deregister(register(t, pool, mem, 0).key))
}
