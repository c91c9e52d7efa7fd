package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Checkout returns the root of the repository.
func Checkout(tb testing.TB) string {
	tb.Helper()
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/mcapool/mcapool").Output()
	Must(tb, err)
	return strings.TrimSpace(string(dir))
}

// Library returns the C library, as libmcapool.so.1 in a directory of the test's. It takes the
// one that MCAPOOL_LIBRARY names, which spares make check a link for each test.
func Library(tb testing.TB) string {
	tb.Helper()
	Long(tb)
	path := filepath.Join(tb.TempDir(), "libmcapool.so.1")
	cmd := exec.Command("cp", os.Getenv("MCAPOOL_LIBRARY"), path)
	if os.Getenv("MCAPOOL_LIBRARY") == "" {
		Program(tb, "gcc", "gcc")
		cmd = exec.Command(filepath.Join(Checkout(tb), "scripts", "libmcapool.sh"), path)
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		tb.Fatalf("%v: %v\n%s", cmd, err, out)
	}
	return path
}
