// Package testenv is what the tests share: what to do when the machine lacks
// something, child processes, and the checks of an error.
package testenv

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"testing"
)

// Missing skips the test, saying what is missing and how to get it. Under
// CI=true it fails instead, so that a green run has tested everything.
func Missing(tb testing.TB, format string, args ...any) {
	tb.Helper()
	reason := fmt.Sprintf(format, args...)
	if os.Getenv("CI") == "true" {
		tb.Fatalf("missing: %s", reason)
	}
	tb.Skipf("missing: %s", reason)
}

// Quick reports whether this is the run of "make test", which has minutes and only a
// C compiler. The race detector's run has -short too, but leaves nothing out.
func Quick() bool { return testing.Short() && !raceDetector }

// NotUnderRace leaves a test to the runs without the race detector.
func NotUnderRace(tb testing.TB, why string) {
	tb.Helper()
	if raceDetector {
		tb.Skip("not under the race detector: " + why)
	}
}

// Shorten has the rest of a test run as under -short. It is for a suite that runs at full length
// elsewhere, as the host's does for the guest's emulated processor.
func Shorten(tb testing.TB) {
	tb.Helper()
	was := strconv.FormatBool(testing.Short())
	Must(tb, flag.Set("test.short", "true"))
	tb.Cleanup(func() { Must(tb, flag.Set("test.short", was)) })
}

// Long leaves a test to "make check", because it needs a package or builds for long.
func Long(tb testing.TB) {
	tb.Helper()
	if Quick() {
		tb.Skip("make check runs this, as does go test without -short")
	}
}

// Program returns the path of a program that the Debian package pkg installs.
func Program(tb testing.TB, name, pkg string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(tb, "%s: apt-get install %s", name, pkg)
	}
	return path
}
