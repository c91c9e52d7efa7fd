package pages

import (
	"cmp"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/testenv"
)

const cgroupRoot = "/sys/fs/cgroup"

// NewCgroup makes a cgroup in the guest, under parent or else the root. A setting is FILE=VALUE.
func NewCgroup(tb testing.TB, parent string, settings ...string) string {
	tb.Helper()
	InGuest(tb)
	if _, err := os.Stat(cgroupRoot + "/cgroup.procs"); err != nil {
		testenv.Must(tb, unix.Mount("none", cgroupRoot, "cgroup2", 0, ""))
	}
	parent = cmp.Or(parent, cgroupRoot)
	testenv.Must(tb, os.WriteFile(parent+"/cgroup.subtree_control", []byte("+memory +hugetlb"), 0))
	dir, err := os.MkdirTemp(parent, "mcapool-")
	testenv.Must(tb, err)
	tb.Cleanup(func() { testenv.Must(tb, os.Remove(dir)) })
	for _, setting := range settings {
		file, value, _ := strings.Cut(setting, "=")
		testenv.Must(tb, os.WriteFile(dir+"/"+file, []byte(value), 0))
	}
	return dir
}

// StartIn makes cmd, which has a SysProcAttr, start in a cgroup.
func StartIn(tb testing.TB, cmd *exec.Cmd, cgroup string) {
	tb.Helper()
	dir, err := os.Open(cgroup)
	testenv.Must(tb, err)
	tb.Cleanup(func() { testenv.Must(tb, dir.Close()) })
	cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(dir.Fd())
}

// Enter moves this process to a cgroup until the test ends. The pages that it has stay charged to the old one.
func Enter(tb testing.TB, cgroup string) {
	tb.Helper()
	testenv.Must(tb, os.WriteFile(cgroup+"/cgroup.procs", []byte("0"), 0))
	tb.Cleanup(func() { testenv.Must(tb, os.WriteFile(cgroupRoot+"/cgroup.procs", []byte("0"), 0)) })
}
