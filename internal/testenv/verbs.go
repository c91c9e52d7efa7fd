package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// FakeVerbs makes the processes that tb starts load internal/verbs/testdata/fake.c as their libibverbs.
func FakeVerbs(tb testing.TB) {
	tb.Helper()
	Long(tb)
	if _, err := os.Stat("/usr/include/infiniband/verbs.h"); err != nil {
		Missing(tb, "the verbs headers: apt-get install libibverbs-dev")
	}
	dir := tb.TempDir()
	cmd := exec.Command(Program(tb, "gcc", "gcc"), "-shared", "-fPIC", "-Wl,--version-script=fake.map", "-o", filepath.Join(dir, "libibverbs.so.1"), "fake.c")
	cmd.Dir = filepath.Join(Checkout(tb), "internal", "verbs", "testdata")
	if out, err := cmd.CombinedOutput(); err != nil {
		tb.Fatalf("%v: %v\n%s", cmd, err, out)
	}
	tb.Setenv("LD_LIBRARY_PATH", dir)
}
