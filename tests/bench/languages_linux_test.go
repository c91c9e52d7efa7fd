package bench

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
)

// BenchmarkFromC allocates, touches and frees in a shared heap, as a C program does.
func BenchmarkFromC(b *testing.B) {
	const size = 64
	boost := boostInterprocess.builder(b)
	b.Run("pool=boost-rbtree", func(b *testing.B) { boost(b).measure(b, 1, size, 1) })
	b.Run("pool=sm", func(b *testing.B) {
		library := testenv.Library(b)
		ours := program{
			source: "libmcapool.c", pkg: "libc6-dev", header: "mcapool.h", compiler: "gcc", least: 200_000,
			flags:    []string{"-I../../cmd/libmcapool", "-L" + filepath.Dir(library), "-l:" + filepath.Base(library)},
			launcher: []string{"env", "LD_LIBRARY_PATH=" + filepath.Dir(library)},
		}
		ours.builder(b)(b).measure(b, 1, size)
	})
}

// BenchmarkPython sends a numpy array to another Python process, which answers with one.
func BenchmarkPython(b *testing.B) {
	const python = "/usr/bin/python3" // which has Debian's packages
	if exec.CommandContext(b.Context(), python, "-c", "import numpy, zmq").Run() != nil {
		testenv.Missing(b, "numpy and pyzmq: apt-get install python3-numpy python3-zmq")
	}
	launcher := []string{"env", "MCAPOOL_LIBRARY=" + testenv.Library(b), "PYTHONPATH=../../python", python, "-B"}
	for _, size := range []int{64, 1 << 20} {
		for way, by := range []string{"queue", "multiprocessing", "shared_memory", "pyzmq"} {
			b.Run(fmt.Sprintf("size=%d/by=%s", size, by), func(b *testing.B) {
				program{launcher: launcher, path: "peers/round_trip.py", least: 1000 - 800*size>>20}.measure(b, 1, size, way)
			})
		}
	}
}
