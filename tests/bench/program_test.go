package bench

import (
	"bytes"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
)

var keptPeers = flag.String("peers", "", "a `directory` that keeps the compiled peers between runs; empty it when they change")

// A program is a peer that is written in C or C++ and times itself, so that it
// pays nothing for cgo. peers/peer.h says how it is run and what it prints.
type program struct {
	source   string   // under peers/
	pkg      string   // the Debian package that it needs
	header   string   // one that the package installs
	compiler string   // such as gcc, g++ or mpicc
	flags    []string // after the source, such as libraries
	launcher []string // what runs it, if anything, such as mpirun
	input    []byte   // its standard input

	// least is the operations in one run of the program: enough to be worth timing.
	least int

	path string
}

// builder returns a function that gives the compiled program to sub-benchmarks
// of parent. Only those that call it are skipped if the package is missing.
func (p program) builder(parent *testing.B) func(*testing.B) program {
	path := filepath.Join(parent.TempDir(), "peer")
	if *keptPeers != "" {
		path = filepath.Join(*keptPeers, p.source+"-"+p.pkg)
	}
	return func(b *testing.B) program {
		b.Helper()
		if p.path == "" {
			if _, err := os.Stat(path); err != nil {
				p.compile(b, path)
			}
			p.path = path
		}
		return p
	}
}

func (p program) compile(b *testing.B, path string) {
	b.Helper()
	if runtime.GOOS != "linux" {
		b.Skip("the peers in C need Linux")
	}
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

// measure runs the program b.N times, and reports its own time for an operation.
func (p program) measure(b *testing.B, threads int, args ...int) {
	b.Helper()
	argv := append(slices.Clone(p.launcher), p.path)
	for _, n := range append([]int{p.least, threads}, args...) {
		argv = append(argv, strconv.Itoa(n))
	}
	var total float64
	for b.Loop() {
		cmd := exec.CommandContext(b.Context(), argv[0], argv[1:]...)
		var stderr strings.Builder
		cmd.Stdin, cmd.Stderr = bytes.NewReader(p.input), &stderr
		out, err := cmd.Output()
		ns, parseErr := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
		if err != nil || parseErr != nil {
			b.Fatalf("%s printed %q (error: %v)\n%s", p.source, out, err, &stderr)
		}
		total += ns
	}
	b.ReportMetric(total/float64(b.N)/float64(p.least), "ns/op")
}
