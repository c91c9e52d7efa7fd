package plugins

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/plugin"
)

func closeStdio(fds ...int) {
	for _, fd := range fds {
		_ = syscall.Close(fd)
	}
}

// checkStdio fails unless the descriptors are /dev/null. A closed one would do for
// the next file, however briefly that is open.
func checkStdio(fds ...int) error {
	for _, fd := range fds {
		if name, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", fd)); name != os.DevNull {
			return fmt.Errorf("descriptor %d is %q", fd, name)
		}
	}
	return nil
}

// runDaemon is a host that closes its standard descriptors before each step. It
// reports on descriptor 3.
func runDaemon(path string) {
	check := func(step string, err error) {
		if err = errors.Join(err, checkStdio(0, 1, 2)); err != nil {
			fmt.Fprintln(os.NewFile(3, "report"), step+":", err)
			os.Exit(1)
		}
		closeStdio(0, 1, 2)
	}
	closeStdio(0, 1, 2)
	p, err := plugin.Open(plugin.Options{Path: path, Timeout: patience, Pool: base.Options{Allocator: base.Direct}})
	check("start", err)
	first, err := p.Alloc(mib, 0)
	check("growth", err)
	for pid := latest(path); alive(pid); time.Sleep(time.Millisecond) {
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may have just ended
	}
	second, err := p.Alloc(mib, 0)
	check("restart", err)
	check("end", errors.Join(p.Free(first), p.Free(second), p.Finalize()))
	os.Exit(0)
}

func TestAHostsClosedStandardDescriptorsGoToNothingOfThePlugins(t *testing.T) {
	r := newRig(t)
	path := r.plugin("a")
	report, err := os.Create(path + ".report")
	testenv.Must(t, err)
	host := testenv.Child(t, "daemon", path)
	host.ExtraFiles = []*os.File{report}
	if err := errors.Join(host.Run(), report.Close()); err != nil {
		text, _ := os.ReadFile(report.Name())
		t.Fatalf("%v: %s", err, text)
	}
	if n := len(starts(path)); n != 2 {
		t.Errorf("the plugin was started %d times, want 2", n)
	}
}

func TestAPluginsClosedStandardDescriptorsGoToNoSocketOrRegion(t *testing.T) {
	r := newRig(t)
	path := r.plugin("a")
	r.inject(path, "daemon")
	painted(t, r.open(plugin.Options{Path: path}), mib, 1)
}
