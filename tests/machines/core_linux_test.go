package machines

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/mpool/sm/segment"
	"github.com/mcapool/mcapool/mpool/store"
)

func TestACoreDumpLeavesOutSharedMemory(t *testing.T) {
	const size = 256 * mib
	if testenv.Role() == "crasher" {
		p := open(t, sm.Options{Backing: sm.Memfd, Size: size, OnDemand: true})
		testenv.Must(t, must(store.Open(p)).Put("held", must(p.Alloc(1024, 0)), nil))
		must(segment.Create(segment.Options{Backing: segment.SystemV, DataSize: size, Align: 2 * mib}))
		// The kernel marks with "sh" what is shared, and with "dd" what it will not dump.
		for _, flags := range regexp.MustCompile(`VmFlags:.* sh .*`).FindAllString(string(must(os.ReadFile("/proc/self/smaps"))), -1) {
			if !strings.Contains(flags, " dd") {
				t.Fatalf("a shared mapping has %s", flags)
			}
		}
		// A dump is real only where the kernel writes it to the working directory.
		var limit unix.Rlimit
		testenv.Must(t, unix.Getrlimit(unix.RLIMIT_CORE, &limit))
		if pattern := must(os.ReadFile("/proc/sys/kernel/core_pattern")); limit.Max != unix.RLIM_INFINITY || strings.ContainsAny(string(pattern), "|/@") {
			return
		}
		testenv.Must(t, unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{Cur: limit.Max, Max: limit.Max}))
		debug.SetTraceback("crash")
		panic("on purpose")
	}
	crasher := testenv.Child(t, "crasher", "-test.run=^"+t.Name()+"$")
	crasher.Dir = t.TempDir()
	out, err := crasher.CombinedOutput()
	if err == nil {
		t.Skip("the mappings are marked, but this machine writes no core to the working directory")
	}
	cores := must(filepath.Glob(crasher.Dir + "/*"))
	if !crasher.ProcessState.Sys().(syscall.WaitStatus).CoreDump() || len(cores) != 1 {
		t.Fatalf("no core in %v (%v):\n%s", cores, err, out)
	}
	if written := must(os.Stat(cores[0])).Sys().(*syscall.Stat_t).Blocks * 512; written > size/2 {
		t.Errorf("the core takes %d MiB", written/mib)
	}
}
