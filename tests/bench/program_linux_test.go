package bench

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
)

// A program is a peer that is written in C or C++ and times itself, so that it
// pays nothing for cgo. peers/peer.h says how it is run and what it prints.
type program struct {
	source   string   // under peers/
	pkg      string   // the Debian package that it needs
	header   string   // one that the package installs
	compiler string   // such as gcc, g++ or mpicc
	flags    []string // after the source, such as libraries
	launcher []string // what runs it, if anything, such as mpirun

	// least is the fewest operations worth timing. Package testing takes the
	// program's setup for work, and would settle on a b.N of 1 if that is slow.
	least int

	path string
}

// builder returns a function that gives the compiled program to sub-benchmarks
// of parent. Only those that call it are skipped if the package is missing.
func (p program) builder(parent *testing.B) func(*testing.B) program {
	path := filepath.Join(parent.TempDir(), "peer")
	return func(b *testing.B) program {
		b.Helper()
		if p.path == "" {
			p.compile(b, path)
			p.path = path
		}
		return p
	}
}

func (p program) compile(b *testing.B, path string) {
	b.Helper()
	compiler := testenv.Program(b, p.compiler, p.compiler+" "+p.pkg)
	language := "c++"
	if filepath.Ext(p.source) == ".c" {
		language = "c"
	}
	probe := slices.Concat([]string{"-E", "-x", language, "-include", p.header, "/dev/null"}, p.flags)
	if exec.CommandContext(b.Context(), compiler, probe...).Run() != nil {
		testenv.Missing(b, "%s: apt-get install %s", p.header, p.pkg)
	}
	args := slices.Concat([]string{"-O3", "-march=native", "-DNDEBUG", "-pthread", "-o", path, filepath.Join("peers", p.source)}, p.flags)
	if out, err := exec.CommandContext(b.Context(), compiler, args...).CombinedOutput(); err != nil {
		b.Fatalf("compiling %s: %v\n%s", p.source, err, out)
	}
}

// measure runs b.N operations or more on each thread, and reports the program's own time.
func (p program) measure(b *testing.B, threads int, args ...int) {
	b.Helper()
	operations := max(b.N, p.least)
	argv := append(slices.Clone(p.launcher), p.path)
	for _, n := range append([]int{operations, threads}, args...) {
		argv = append(argv, strconv.Itoa(n))
	}
	cmd := exec.CommandContext(b.Context(), argv[0], argv[1:]...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	b.ResetTimer()
	out, err := cmd.Output()
	ns, parseErr := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
	if err != nil || parseErr != nil {
		b.Fatalf("%s printed %q (error: %v)\n%s", p.source, out, err, &stderr)
	}
	b.ReportMetric(ns/float64(operations), "ns/op")
}
