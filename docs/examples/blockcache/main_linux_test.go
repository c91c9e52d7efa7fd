// These tests use the repository's internal packages: leave this file out of a copy.

package main

import (
	"log"
	"os"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/internal/testenv/pages"
)

// The test binary stands in for the program, so the guest need not compile one.
func TestMain(m *testing.M) {
	switch testenv.Role() {
	case "blockcache":
		main()
		return
	case "victim":
		log.Fatal(serveUntilKilled(os.Args[1], os.Args[2]))
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "MPOOL") {
			_ = os.Unsetenv(name)
		}
	}
	os.Exit(m.Run())
}

func TestItRunsOnAnon(t *testing.T) { wantRun(t, "anon.yaml", "anon") }

func TestItRunsOnTransparentHugePages(t *testing.T) {
	mode, err := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled")
	if err != nil || strings.Contains(string(mode), "[never]") {
		testenv.Missing(t, "transparent huge pages are off: set them to madvise")
	}
	wantRun(t, "transparent.yaml", "hugepage")
}

func TestGuestItRunsOnExplicitHugePages(t *testing.T) {
	pages.InGuest(t)
	wantRun(t, "hugepage.yaml", "hugepage")
}

func TestItRunsOnAPlugin(t *testing.T) {
	dir := t.TempDir()
	if _, err := testenv.BuildPlugin(dir, "memfd"); err != nil {
		t.Fatal(err)
	}
	t.Setenv("MPOOL_PLUGIN_PATH", dir)
	wantRun(t, "memfd.yaml", "memfd")
}

func TestItRefusesAPoolWithoutALimit(t *testing.T) {
	t.Setenv("MPOOL_SIZE", "0")
	if got, err := runProgram(t, "anon.yaml"); err == nil || !strings.Contains(got, "no limit") {
		t.Errorf("it printed %q (error: %v), want a refusal", got, err)
	}
}

// wantRun wants output.txt, with only the component changed.
func wantRun(t *testing.T, config, component string) {
	t.Helper()
	onAnon, err := os.ReadFile("output.txt")
	if err != nil {
		t.Fatal(err)
	}
	want := strings.Replace(string(onAnon), "anon", component, 1)
	if got, err := runProgram(t, config); err != nil || got != want {
		t.Errorf("it printed (error: %v):\n%s\nwant:\n%s", err, got, want)
	}
}

func runProgram(t *testing.T, config string) (string, error) {
	t.Helper()
	var out strings.Builder
	cmd := testenv.Child(t, "blockcache", config)
	cmd.Stdout, cmd.Stderr = &out, &out
	err := cmd.Run()
	return out.String(), err
}
