package rdma_test

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/internal/testenv/pages"
	"github.com/mcapool/mcapool/mpool"
)

func TestGuestOverlappingChunksPinLittleMoreThanTheirSum(t *testing.T) {
	guest(t)
	if !limited(t) {
		return
	}
	const chunks, size, stride = 32, 64 << 10, 64<<10 - 64
	for _, cached := range []bool{false, true} {
		pool, mem := open(t, ""), make([]byte, chunks*size)
		if cached {
			testenv.Must(t, mpool.Cache(pool, mem))
		}
		before := vmPin(t)
		for i := range chunks {
			register(t, pool, mem[i*stride:][:size], mpool.LocalWrite)
		}
		if got, most := vmPin(t)-before, chunks*(size+os.Getpagesize()); got > most {
			t.Errorf("cached is %v: %d bytes are pinned, want at most %d", cached, got, most)
		}
	}
}

func TestGuestSoftRoCEACgroupsCapOnRegionsEvictsIdlePinsAndIsNamed(t *testing.T) {
	guest(t)
	cgroup := pages.NewCgroup(t, "")
	testenv.Must(t, os.WriteFile(cgroup+"/../cgroup.subtree_control", []byte("+rdma"), 0))
	testenv.Must(t, os.WriteFile(cgroup+"/rdma.max", []byte("rxe0 hca_object=3"), 0)) // a domain and two regions
	pages.Enter(t, cgroup)
	pool, mem := open(t, "rdma.device=rxe0"), mapPages(t, mib, unix.PROT_READ)
	testenv.Must(t, mpool.Cache(pool, mem))
	for i := range 5 {
		testenv.Must(t, pool.Deregister(register(t, pool, mem[i:][:1], 0).key))
	}
	register(t, pool, mem[10:11], 0)
	register(t, pool, mem[11:12], 0)
	testenv.WantError(t, errOf(pool.Register(mem[12:13], 0)), mpool.ErrNoMemory, "rdma.max")
}

// forkSafe runs body in a process that asks libibverbs to madvise what it registers.
func forkSafe(t *testing.T, body func()) {
	t.Helper()
	t.Setenv("RDMAV_FORK_SAFE", "1")
	testenv.InOwnProcess(t, body)
}

func TestGuestSoftRoCEPoolsWorkWithTheManualsSettingsForForking(t *testing.T) {
	guest(t)
	t.Setenv("RDMAV_HUGEPAGES_SAFE", "1")
	forkSafe(t, func() {
		for _, settings := range []string{"", "leave_pinned=false", "components=hugepage registrar=rdma"} {
			pool := open(t, settings)
			source := alloc(t, pool)
			target := register(t, pool, alloc(t, pool).bytes, mpool.RemoteWrite)
			forking := exec.Command("true")
			forking.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER}
			testenv.Must(t, forking.Run())
			operation(connect(t, pool, pool).Write).moves(t, source, target)
			testenv.Must(t, pool.Deregister(target.key))
		}
	})
}

func TestGuestSoftRoCERefusalsUnderForkSafetyNameTheirCause(t *testing.T) {
	guest(t)
	forkSafe(t, func() {
		pool := open(t, "")
		// So far below the other mappings, nothing fills the gap again.
		at, err := unix.MmapPtr(-1, 0, unsafe.Add(nil, 8<<30), 3*mib, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_FIXED_NOREPLACE)
		testenv.Must(t, err)
		testenv.Must(t, unix.MunmapPtr(at, 3*mib))
		gap := unsafe.Slice((*byte)(at), 3*mib)
		testenv.WantError(t, errOf(pool.Register(gap, 0)), mpool.ErrInvalid, "must be mapped") // the errno is ENOMEM

		huge, err := unix.Mmap(-1, 0, pages.Huge, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_HUGETLB)
		testenv.Must(t, err)
		// A recent library ignores the variable on a kernel that copies pinned pages at fork.
		if _, err := pool.Register(huge[:payload], 0); err != nil {
			testenv.WantError(t, err, mpool.ErrInvalid, "RDMAV_HUGEPAGES_SAFE=1")
		}
	})
}
