package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// releasedCommit is the last release, whose programs and stored data later ones must serve.
const releasedCommit = "e486a73"

// Released unpacks the released source from the repository's history, and returns its directory.
// Building it compiles the standard library again, so the test is [Long].
func Released(tb testing.TB) string {
	tb.Helper()
	Long(tb)
	dir := tb.TempDir()
	archive := filepath.Join(dir, "source.tar")
	root, err := exec.Command("git", "rev-parse", "--show-toplevel").Output()
	if err == nil {
		err = exec.Command("git", "-C", strings.TrimSpace(string(root)), "archive", "-o", archive, releasedCommit).Run()
	}
	if err != nil {
		Missing(tb, "commit %s (%v): run the tests in a full clone", releasedCommit, err)
	}
	Must(tb, exec.Command("tar", "-xf", archive, "-C", dir).Run())
	return dir
}

// Build builds a main package of the module in dir, and returns the program's path.
func Build(tb testing.TB, dir, pkg string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), filepath.Base(pkg))
	// Without -trimpath, the build cache would not know the source in a new directory.
	if out, err := exec.Command("go", "build", "-C", dir, "-trimpath", "-buildvcs=false", "-o", path, pkg).CombinedOutput(); err != nil {
		tb.Fatalf("building %s: %v\n%s", pkg, err, out)
	}
	Must(tb, os.Chmod(path, 0o755))
	return path
}
