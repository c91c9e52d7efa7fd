package rdma_test

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
)

// wantUntouchedBy fills the pool, and fails if write changes any of its buffers.
func wantUntouchedBy(t *testing.T, pool mpool.Mpool, write func()) {
	t.Helper()
	var all []mpool.Buffer
	for b, err := pool.Alloc(payload, 0); err == nil; b, err = pool.Alloc(payload, 0) {
		clear(b.Bytes())
		all = append(all, b)
	}
	write()
	for _, b := range all {
		if bytes.Count(b.Bytes(), []byte{0}) != payload {
			t.Error("the old key wrote to a new buffer")
		}
		testenv.Must(t, pool.Free(b))
	}
	if len(all) == 0 {
		t.Error("the pool granted nothing")
	}
}

func TestGuestAKeyToAFreedBufferOpensNoOther(t *testing.T) {
	guestWithQueuePairs(t)
	shared := fmt.Sprintf("components=sm sm.size=1M sm.name=rdma-freed-%d", os.Getpid())
	for name, settings := range map[string]string{
		"bucket": "rdma.size=1M", "direct": "rdma.size=1M leave_pinned=false", "shared": shared,
	} {
		t.Run(name, func(t *testing.T) {
			near, pool := open(t, ""), open(t, settings)
			through, next := pool, pool
			if name == "shared" {
				through, next = near, open(t, settings)
			}
			source, write := alloc(t, near), operation(connect(t, near, through).Write)
			b, err := pool.Alloc(payload, 0)
			testenv.Must(t, err)
			target := register(t, through, b.Bytes(), mpool.RemoteWrite)
			testenv.Must(t, pool.Free(b))
			wantUntouchedBy(t, next, func() { testenv.Must(t, write(source.key, target.key)) })

			testenv.Must(t, through.Deregister(target.key))
			write.isDenied(t, source, memory{key: target.key})
			all, err := next.Alloc(mib, 0)
			testenv.Must(t, err)
			testenv.Must(t, next.Free(all))
		})
	}
}

func TestGuestFreeEndsACachedKey(t *testing.T) {
	guestWithQueuePairs(t)
	pool := open(t, "")
	source, write := alloc(t, pool), operation(connect(t, pool, pool).Write)
	b, err := pool.Alloc(payload, 0)
	testenv.Must(t, err)
	testenv.Must(t, mpool.Cache(pool, b.Bytes()))
	target := register(t, pool, b.Bytes(), mpool.RemoteWrite)
	testenv.Must(t, pool.Deregister(target.key))
	write.moves(t, source, target)
	testenv.Must(t, pool.Free(b))
	write.isDenied(t, source, memory{key: target.key})
}

func TestGuestAFailedMergeEndsTheOldPin(t *testing.T) {
	guest(t)
	pool, mem := open(t, ""), mapPages(t, mib, unix.PROT_READ|unix.PROT_WRITE)
	testenv.Must(t, mpool.Cache(pool, mem))
	testenv.Must(t, pool.Deregister(register(t, pool, mem[:mib/2], mpool.LocalWrite).key))
	testenv.Must(t, unix.Mprotect(mem, unix.PROT_READ))
	testenv.WantError(t, errOf(pool.Register(mem[mib/4:], mpool.LocalWrite)), mpool.ErrInvalid, "writable")
	testenv.WantError(t, errOf(pool.Register(mem[:mib/2], mpool.LocalWrite)), mpool.ErrInvalid, "writable")
	testenv.Must(t, mpool.Uncache(pool, mem))
}
