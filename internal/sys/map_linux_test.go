package sys

import (
	"errors"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
)

func memfd(t *testing.T, size, seals int) *os.File {
	t.Helper()
	fd, err := unix.MemfdCreate("test", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	testenv.Must(t, err)
	f := os.NewFile(uintptr(fd), "test")
	t.Cleanup(func() { testenv.Must(t, f.Close()) })
	testenv.Must(t, f.Truncate(int64(size)))
	_, err = unix.FcntlInt(f.Fd(), unix.F_ADD_SEALS, seals)
	testenv.Must(t, err)
	return f
}

func TestMappingsHaveTheAlignmentAskedFor(t *testing.T) {
	f := memfd(t, 4*PageSize, 0)
	_, err := f.WriteAt([]byte{7}, int64(PageSize))
	testenv.Must(t, err)
	for align := PageSize; align <= 64<<20; align *= 2 {
		private, err := MapPrivate(3*PageSize, align)
		testenv.Must(t, err)
		shared, err := MapShared(int(f.Fd()), int64(PageSize), 3*PageSize, align)
		testenv.Must(t, err)
		if (raw.Addr(private)|raw.Addr(shared))%uintptr(align) != 0 || shared[0] != 7 {
			t.Errorf("at alignment %d: %#x and %#x, which holds %d", align, raw.Addr(private), raw.Addr(shared), shared[0])
		}
		private[len(private)-1], shared[len(shared)-1] = 1, 1
		testenv.Must(t, errors.Join(Unmap(private), Unmap(shared)))
	}
}

func TestARefusedMappingSparesOtherThreadsMemory(t *testing.T) {
	const size = 64 << 20 // more than the gaps that a process has, so both threads are given one place
	// sysfs refuses late, when a fixed mapping has already removed what it was to replace.
	unmappable, err := os.Open("/sys/devices/system/cpu/online")
	testenv.Must(t, err)
	defer func() { testenv.Must(t, unmappable.Close()) }()
	deadline := time.Now().Add(300 * time.Millisecond)
	var refused sync.WaitGroup
	defer refused.Wait()
	refused.Go(func() {
		for time.Now().Before(deadline) {
			if _, err := Map(int(unmappable.Fd()), 0, 2*size, 2*PageSize, unix.MAP_PRIVATE); err == nil {
				t.Error("a file of sysfs was mapped")
				return
			}
		}
	})
	for time.Now().Before(deadline) {
		mem, err := MapPrivate(size, 0)
		testenv.Must(t, err)
		if err := unix.Madvise(mem, unix.MADV_NORMAL); err != nil {
			t.Fatalf("a mapping has vanished: %v", err)
		}
		testenv.Must(t, Unmap(mem))
	}
}

func TestTheMemlockLimitUnderMlockallIsAShortage(t *testing.T) {
	testenv.NotUnderRace(t, "it dies when it cannot map memory")
	out, err := testenv.Child(t, "mlockall").CombinedOutput()
	if err != nil || len(out) > 0 {
		t.Fatalf("%s (error: %v)", out, err)
	}
}

func mapUnderMlockall() error {
	// The runtime dies if it has to map more for itself under the limit, so it gets some to spare first.
	runtime.KeepAlive(make([]byte, 16<<20))
	runtime.GC()
	var none [2]unix.CapUserData
	// The capability belongs to the thread, which TestMain has locked.
	err := errors.Join(
		unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]),
		unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 64 << 10, Max: 64 << 10}))
	if err != nil {
		return err
	}
	for _, align := range []int{0, 2 << 20} {
		if err := unix.Mlockall(unix.MCL_FUTURE); err != nil {
			return err
		}
		_, refusal := MapPrivate(1<<20, align)
		if err := unix.Munlockall(); err != nil {
			return err
		}
		if !errors.Is(refusal, mpool.ErrNoMemory) || !strings.Contains(refusal.Error(), "ulimit -l") {
			return errors.Join(errors.New("want ErrNoMemory with the remedy"), refusal)
		}
	}
	return nil
}
