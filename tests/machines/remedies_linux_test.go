package machines

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/mpool/sm/segment"
)

func wantRemedy(t *testing.T, err, kind error, fits string, others ...string) {
	t.Helper()
	testenv.WantError(t, err, kind, fits)
	for _, other := range others {
		if strings.Contains(err.Error(), other) {
			t.Errorf("the error advises %q: %v", other, err)
		}
	}
}

func TestASegmentThatCannotBeMadeNamesWhatRanOut(t *testing.T) {
	for name, c := range map[string]struct {
		exhaust func(t *testing.T, dir string)
		kind    error
		remedy  string
	}{
		"descriptors": {func(t *testing.T, _ string) { testenv.LowerLimit(t, unix.RLIMIT_NOFILE, 3) }, mpool.ErrUnavailable, "ulimit -n"},
		"file size":   {func(t *testing.T, _ string) { testenv.LowerLimit(t, unix.RLIMIT_FSIZE, mib) }, mpool.ErrUnavailable, "none over 1 MiB: raise that with ulimit -f"},
		"inodes": {func(t *testing.T, dir string) {
			testenv.Must(t, unix.Mount("none", dir, "tmpfs", 0, "nr_inodes=1"))
			t.Cleanup(func() { testenv.Must(t, unix.Unmount(dir, 0)) })
		}, mpool.ErrNoMemory, "inodes"},
		"quota": {func(t *testing.T, _ string) {
			testenv.Refuse(t, testenv.Refusal{Call: unix.SYS_FALLOCATE, Errno: unix.EDQUOT})
		}, mpool.ErrNoMemory, "quota raised"},
	} {
		t.Run(name, func(t *testing.T) {
			testenv.WithPrivateMounts(t, func() {
				dir := tmpfsDir(t)
				c.exhaust(t, dir)
				_, err := sm.Open(sm.Options{Dir: dir, Name: "short", Size: 2 * mib})
				wantRemedy(t, err, c.kind, c.remedy, "shm-size", "/proc", "can write")
				_, err = segment.Create(segment.Options{Dir: dir, DataSize: 2 * mib})
				wantRemedy(t, err, c.kind, c.remedy, "shm-size", "/proc", "can write")
			})
		})
	}
}

func TestARefusedMappingNamesItsLimit(t *testing.T) {
	testenv.InOwnProcess(t, func() {
		testenv.LowerLimit(t, unix.RLIMIT_DATA, 8<<30)
		_, err := must(anon.Open(anon.Options{})).Alloc(16<<30, 0)
		wantRemedy(t, err, mpool.ErrNoMemory, "ulimit -d from 8 GiB", "max_map_count", "overcommit")
		testenv.LowerLimit(t, unix.RLIMIT_AS, 64<<30)
		_, err = sm.Open(sm.Options{Dir: tmpfsDir(t), Size: mib, MaxSize: 64 << 30})
		wantRemedy(t, err, mpool.ErrNoMemory, "ulimit -v", "shm-size", "ulimit -d") // which spares shared memory
	})
}

func TestALimitThatLeavesRoomIsNotBlamedForARefusedMapping(t *testing.T) {
	testenv.InOwnProcess(t, func() {
		const size = 77 * mib
		testenv.LowerLimit(t, unix.RLIMIT_AS, 1<<60)
		testenv.LowerLimit(t, unix.RLIMIT_DATA, 1<<60)
		testenv.Refuse(t, testenv.Refusal{Call: unix.SYS_MMAP, Argument: 1, From: size, To: size, Errno: unix.ENOMEM})
		_, err := sys.MapPrivate(size, sys.PageSize)
		wantRemedy(t, err, mpool.ErrNoMemory, "overcommit", "ulimit")
	})
}

func TestALargerPoolIsAdvisedOnlyWhereItHasMoreShareRecords(t *testing.T) {
	for size, remedy := range map[int]string{512 << 10: "raise sm.size", 2 << 30: "several pools"} {
		p := open(t, sm.Options{Backing: sm.Memfd, Size: size, OnDemand: true})
		var err error
		for err == nil {
			_, err = mpool.Share(p, must(p.Alloc(64, 0)))
		}
		wantRemedy(t, err, mpool.ErrNoMemory, remedy)
		if advised := strings.Contains(err.Error(), "sm.size"); advised != (size < mib) {
			t.Errorf("in a pool of %d bytes: %v", size, err)
		}
	}
}

func TestALackOfMemoryIsNotBlamedOnPagesThatAreLockedAlready(t *testing.T) {
	testenv.InOwnProcess(t, func() {
		p, mem := must(anon.Open(anon.Options{})), must(unix.Mmap(-1, 0, 4096, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANON))
		must(p.Register(mem, 0))
		testenv.Refuse(t, testenv.Refusal{Call: unix.SYS_MLOCK, Errno: unix.ENOMEM})
		_, err := p.Register(mem[1:2], 0)
		wantRemedy(t, err, mpool.ErrNoMemory, "lacks the pages", "must be mapped")
	})
}
