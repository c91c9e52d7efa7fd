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
	case "renamer":
		err = rename(os.Args[1], os.Args[2])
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

// onRegisteredPools runs test with a private pool and each kind of shared one that the device can write to.
func onRegisteredPools(t *testing.T, test func(t *testing.T, near, far mpool.Mpool)) {
	t.Helper()
	guestWithQueuePairs(t)
	for name, dir := range map[string]string{"tmpfs": "/dev/shm", "HugePages": "/dev/hugepages"} {
		t.Run(name, func(t *testing.T) {
			test(t, open(t, ""), open(t, fmt.Sprintf("components=sm registrar=rdma access=remote_write sm.size=4M sm.dir=%s sm.name=rdma-test-%d", dir, os.Getpid())))
		})
	}
}

// wantChildDigest runs a child that inherits the pool, and prints a digest.
func wantChildDigest(t *testing.T, pool mpool.Mpool, want [sha256.Size]byte, role string, args ...string) {
	t.Helper()
	child := testenv.Child(t, role, args...)
	testenv.Must(t, sm.Export(pool, child))
	if out, err := child.CombinedOutput(); err != nil || string(out) != fmt.Sprintf("%x", want) {
		t.Fatalf("the %s says %s (error: %v), want %x", role, out, err, want)
	}
}

// wantDeviceDigest has the device read b by the key that it came with.
func wantDeviceDigest(t *testing.T, pool mpool.Mpool, want [sha256.Size]byte, b mpool.Buffer) {
	t.Helper()
	key, pinned := b.Registration()
	if !pinned {
		t.Fatal("the buffer has no registration")
	}
	target := alloc(t, pool)
	testenv.Must(t, connect(t, pool, pool).Write(key, target.key))
	if got := sha256.Sum256(target.bytes); got != want {
		t.Errorf("the device read %x, want %x", got, want)
	}
}

func TestGuestASecondProcessReadsWhatTheDeviceWrote(t *testing.T) {
	onRegisteredPools(t, func(t *testing.T, near, far mpool.Mpool) {
		t.Helper()
		source := alloc(t, near)
		b, err := far.Alloc(payload, 0)
		testenv.Must(t, err)
		testenv.Must(t, connect(t, near, far).Write(source.key, fill(t, b).key))
		h, err := mpool.Transfer(far, b)
		testenv.Must(t, err)
		wantChildDigest(t, far, sha256.Sum256(source.bytes), "reader", h.String())
	})
}

func TestGuestTheDeviceWritesToHugePages(t *testing.T) {
	guestWithQueuePairs(t)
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
	held := register(t, pool, mem[:5*mib], 0)
	b, err := pool.Alloc(2*mib, 0)
	testenv.Must(t, err)
	testenv.Must(t, mpool.Trim(pool))
	pinned := "has pinned " + quantity.Bytes(vmPin(t))
	testenv.WantError(t, errOf(pool.Register(mem[50*mib:55*mib], mpool.LocalWrite)), mpool.ErrNoMemory, "limit is 8 MiB", pinned, "ulimit -l")
	testenv.WantError(t, errOf(pool.Alloc(5*mib, 0)), mpool.ErrNoMemory, "limit is 8 MiB", "ulimit -l")
	testenv.Must(t, errors.Join(pool.Free(b), pool.Deregister(held.key), mpool.Uncache(pool, mem)))
}
