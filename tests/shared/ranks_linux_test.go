package shared

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
)

func TestTheRanksExampleExchangesBuffersInTwoJobsAtOnce(t *testing.T) {
	testenv.Long(t)
	program := filepath.Join(t.TempDir(), "ranks")
	testenv.Must(t, testenv.Install(program, "docs/examples/ranks"))
	t.Run("Open MPI", func(t *testing.T) { runTwoRings(t, append(openMPI(t), "-np", "4", program)) })
	t.Run("MPICH", func(t *testing.T) { runTwoRings(t, append(mpich(t), "-np", "4", program)) })
}

func runTwoRings(t *testing.T, command []string) {
	t.Helper()
	dir := fresh(t).Dir
	var want []string
	for rank := range 4 {
		want = append(want, fmt.Sprintf("rank %d of 4 read \"hello from rank %d\"\n", rank, (rank+3)%4))
	}
	var jobs sync.WaitGroup
	for range 2 {
		cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
		cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "MPOOL") })
		cmd.Env = append(cmd.Env, "MPOOL_SM_DIR="+dir, "TMPDIR="+t.TempDir())
		cmd.Stderr = os.Stderr
		jobs.Go(func() {
			out, err := cmd.Output()
			if got := slices.Sorted(strings.Lines(string(out))); err != nil || !slices.Equal(got, want) {
				t.Errorf("a job printed %q (error: %v), want %q", got, err, want)
			}
		})
	}
	jobs.Wait()
	wantEmpty(t, dir)
}
