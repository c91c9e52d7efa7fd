package rdma_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	_ "github.com/mcapool/mcapool/mpool/hugepage"
	"github.com/mcapool/mcapool/mpool/sm"
)

func TestMain(m *testing.M) {
	var err error
	switch testenv.Role() {
	case "reader":
		err = printDigest(os.Args[1])
	case "receiver":
		err = printMessageDigest(os.Args[1])
	default:
		m.Run()
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// printDigest hashes a shared buffer in place, in a process that opens no device.
func printDigest(handle string) error {
	h, err := mpool.ParseHandle(handle)
	if err != nil {
		return err
	}
	pool, err := sm.Inherit()
	if err != nil {
		return err
	}
	b, err := mpool.Import(pool, h)
	if err != nil {
		return err
	}
	fmt.Printf("%x", sha256.Sum256(b.Bytes()))
	return errors.Join(pool.Free(b), pool.Finalize())
}

func TestGuestASecondProcessReadsWhatTheDeviceWrote(t *testing.T) {
	guest(t)
	for name, dir := range map[string]string{"tmpfs": "/dev/shm", "HugePages": "/dev/hugepages"} {
		t.Run(name, func(t *testing.T) {
			near := open(t, "")
			far := open(t, fmt.Sprintf("components=sm registrar=rdma access=remote_write sm.size=4M sm.dir=%s sm.name=rdma-test-%d", dir, os.Getpid()))
			source := alloc(t, near)
			b, err := far.Alloc(payload, 0)
			testenv.Must(t, err)
			testenv.Must(t, connect(t, near, far).Write(source.key, fill(t, b).key))
			h, err := mpool.Transfer(far, b)
			testenv.Must(t, err)

			reader := testenv.Child(t, "reader", h.String())
			testenv.Must(t, sm.Export(far, reader))
			out, err := reader.CombinedOutput()
			if want := fmt.Sprintf("%x", sha256.Sum256(source.bytes)); err != nil || string(out) != want {
				t.Fatalf("the reader says %s (error: %v), want %s", out, err, want)
			}
		})
	}
}

func TestGuestTheDeviceWritesToHugePages(t *testing.T) {
	guest(t)
	for _, lifecycle := range lifecycles {
		t.Run(lifecycle, func(t *testing.T) {
			pool := open(t, "components=hugepage registrar=rdma access=remote_write "+lifecycle)
			operation(connect(t, pool, pool).Write).moves(t, alloc(t, pool), alloc(t, pool))
		})
	}
}

// limited runs t's test again as a user who may pin 8 MiB, and reports whether
// this is that run.
func limited(t *testing.T) bool {
	t.Helper()
	const role, nobody = "limited", 65534
	if testenv.Role() == role {
		testenv.Must(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 8 * mib, Max: 8 * mib}))
		return true
	}
	cmd := testenv.Child(t, role, "-test.v", "-test.run=^"+t.Name()+"$")
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()+" ") {
		t.Fatalf("under the limit (error: %v):\n%s", err, out)
	}
	return false
}

func TestGuestAnUnprivilegedUserCycles100MiBUnderAn8MiBLimit(t *testing.T) {
	guest(t)
	if !limited(t) {
		return
	}
	pool, mem := open(t, ""), mapPages(t, 100*mib, unix.PROT_READ|unix.PROT_WRITE)
	testenv.Must(t, mpool.Cache(pool, mem))
	for part := range slices.Chunk(mem, mib) {
		testenv.Must(t, pool.Deregister(register(t, pool, part, mpool.LocalWrite).key))
	}
	if s, err := mpool.StatsOf(pool); err != nil || s.CacheMisses != 100 || s.CacheEvictions < 92 || s.PinnedBytes == 0 {
		t.Fatalf("StatsOf = %+v, %v, want 100 misses, and all evicted but what fits", s, err)
	}

	// Idle pins also make way for the pool's own memory, but pins in use do not.
	held := register(t, pool, mem[:5*mib], mpool.RemoteRead)
	b, err := pool.Alloc(2*mib, 0)
	testenv.Must(t, err)
	testenv.Must(t, mpool.Trim(pool))
	pinned := "has pinned " + quantity.Bytes(vmPin(t))
	testenv.WantError(t, errOf(pool.Register(mem[50*mib:55*mib], mpool.LocalWrite)), mpool.ErrNoMemory, "limit is 8 MiB", pinned, "ulimit -l")
	testenv.WantError(t, errOf(pool.Alloc(5*mib, 0)), mpool.ErrNoMemory, "limit is 8 MiB", "ulimit -l")
	testenv.Must(t, errors.Join(pool.Free(b), pool.Deregister(held.key), mpool.Uncache(pool, mem)))
}
