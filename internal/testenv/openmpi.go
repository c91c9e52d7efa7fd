package testenv

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"
)

// The default is worked out before any test changes HOME.
var openMPI5 = cmp.Or(os.Getenv("MCAPOOL_OPENMPI5"),
	filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), os.Getenv("HOME")+"/.cache"), "mcapool", "openmpi-5"))

// OpenMPI5 returns the path of a program of Open MPI 5, such as mpirun.
func OpenMPI5(tb testing.TB, name string) string {
	tb.Helper()
	Long(tb)
	path := filepath.Join(openMPI5, "bin", name)
	if _, err := os.Stat(path); err != nil {
		Missing(tb, "%s: make openmpi5", path)
	}
	return path
}
