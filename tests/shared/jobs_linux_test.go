package shared

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

func unnamed(t *testing.T) sm.Options {
	t.Helper()
	o := fresh(t)
	o.Name = ""
	return o
}

func TestTheDefaultNameJoinsOneJobAndPartsTwo(t *testing.T) {
	for _, c := range []struct {
		name, a, b string
		meet       bool
	}{
		{"no job", "", "", true},
		{"tasks of a step", "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=0", "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=1", true},
		{"two jobs", "SLURM_JOB_ID=7 SLURM_STEP_ID=0", "SLURM_JOB_ID=8 SLURM_STEP_ID=0", false},
		{"two steps", "SLURM_JOB_ID=7 SLURM_STEP_ID=0", "SLURM_JOB_ID=7 SLURM_STEP_ID=1", false},
		{"digits that run together", "SLURM_JOB_ID=1 SLURM_STEP_ID=11", "SLURM_JOB_ID=11 SLURM_STEP_ID=1", false},
		{"older variables", "SLURM_JOBID=7", "SLURM_JOBID=8", false},
		{"a job and no job", "SLURM_JOB_ID=7", "", false},
		{"two mpiruns in an allocation", "SLURM_JOB_ID=7 PMIX_NAMESPACE=a", "SLURM_JOB_ID=7 PMIX_NAMESPACE=b", false},
		{"a path for a job", "PMIX_NAMESPACE=../../x", "PMIX_NAMESPACE=../../x", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			o := unnamed(t)
			// The tests may themselves run in a job.
			job := func(variables string) func(*exec.Cmd) {
				return withEnv(strings.Fields("PMIX_NAMESPACE= SLURM_JOB_ID= SLURM_JOBID= " + variables)...)
			}
			wantMeeting(t, join(t, o, job(c.a)), join(t, o, job(c.b)), c.meet)
		})
	}
}

// Debian lets either MPI have the name mpirun.
func openMPI(t *testing.T) []string {
	t.Helper()
	testenv.Long(t)
	name := "mpirun.openmpi"
	if _, err := exec.LookPath(name); err != nil {
		name = "orterun"
	}
	return []string{testenv.Program(t, name, "openmpi-bin"), "--allow-run-as-root", "--oversubscribe"}
}

func mpich(t *testing.T, options ...string) []string {
	t.Helper()
	testenv.Long(t)
	return append([]string{testenv.Program(t, "mpiexec.hydra", "mpich"), "-launcher", "fork"}, options...)
}

// launch starts a job of two ranks, each as a shell command that runs "$0". The
// ranks are served through named pipes, since only one would get the job's input.
func launch(t *testing.T, launcher []string, command string, env ...string) (ranks [2]*peer) {
	t.Helper()
	self, err := os.Executable()
	testenv.Must(t, err)
	dir := t.TempDir()
	pipe := func(name string, rank int) *os.File {
		path := filepath.Join(dir, fmt.Sprint(name, rank))
		testenv.Must(t, syscall.Mkfifo(path, 0o600))
		f, err := os.OpenFile(path, os.O_RDWR, 0)
		testenv.Must(t, err)
		return f
	}
	for i := range ranks {
		out := pipe("out", i)
		ranks[i] = &peer{t: t, in: pipe("in", i), out: out, replies: json.NewDecoder(out)}
	}
	script := `rank=$OMPI_COMM_WORLD_RANK$PMI_RANK$PMI_ID; exec <"$1/in$rank" >"$1/out$rank"; ` + command
	cmd := exec.Command(launcher[0], append(launcher[1:], "-np", "2", "bash", "-c", script, self, dir)...)
	cmd.Env, cmd.Stderr = slices.Concat(testenv.Child(t, "peer").Env, env, []string{"TMPDIR=" + dir}), os.Stderr
	testenv.Must(t, cmd.Start())
	t.Cleanup(func() {
		defer time.AfterFunc(hang, func() { _ = cmd.Process.Kill() }).Stop()
		testenv.Must(t, errors.Join(ranks[0].in.Close(), ranks[1].in.Close(), cmd.Wait(), ranks[0].out.Close(), ranks[1].out.Close()))
	})
	return ranks
}

const (
	plainRank     = `exec "$0"`
	ownHostName   = `exec unshare -u sh -c "hostname rank$rank; exec \"\$0\"" "$0"`
	ownPIDs       = `exec unshare -pf --mount-proc "$0"`
	closedSockets = `"$0" {PMI_FD}>&- {HYDI_CONTROL_FD}>&-; exit`
)

func TestTheRanksOfARealJobMeetAndTwoJobsDoNot(t *testing.T) {
	for _, c := range []struct {
		name, command string
		mpich         []string // its options, or nil for Open MPI
		env           []string
	}{
		{"Open MPI", plainRank, nil, nil},
		{"Open MPI with a host name for each rank", ownHostName, nil, nil},
		{"MPICH", plainRank, []string{}, nil},
		{"MPICH with a host name for each rank", ownHostName, []string{}, nil},
		{"MPICH with a port", plainRank, []string{"-pmi-port"}, nil},
		{"MPICH with the node listed twice", plainRank, []string{"-hosts", "localhost,127.0.0.1"}, nil},
		{"MPICH with a wrapper that closes descriptors", `[ $rank = 0 ] && exec "$0"; ` + closedSockets, []string{}, nil},
		{"MPICH with a rank that has lost its parent", `[ $rank = 0 ] && exec "$0"; exec 99>&1; setsid -f "$0" 2>&1 >&99 | cat >&2`, []string{}, nil},
		{"MPICH with a PID namespace for each rank", ownPIDs, []string{}, nil},
		{"MPICH with a port and PID namespaces", ownPIDs, []string{"-pmi-port"}, nil},
		{"MPICH inside one Slurm job", plainRank, []string{"-rmk", "user"}, []string{"SLURM_JOB_ID=7"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			if strings.Contains(c.command, "unshare") {
				testenv.Namespaces(t)
			}
			launcher := openMPI(t)
			if c.mpich != nil {
				launcher = mpich(t, c.mpich...)
			}
			o := unnamed(t)
			a, b := launch(t, launcher, c.command, c.env...), launch(t, launcher, c.command, c.env...)
			all := append(a[:], b[:]...)
			for _, p := range all {
				p.do(request{Op: opOpen, Options: o})
			}
			wantMeeting(t, a[0], a[1], true)
			wantMeeting(t, b[1], b[0], true)
			wantMeeting(t, a[0], b[0], false)
			for _, p := range all {
				p.do(request{Op: opFinalize})
			}
			wantEmpty(t, o.Dir)
		})
	}
}

func TestARankThatCannotTellItsJobIsRefusedADefaultName(t *testing.T) {
	testenv.Namespaces(t)
	rank := launch(t, mpich(t), ownPIDs+" {HYDI_CONTROL_FD}>&-")[0]
	o := unnamed(t)
	testenv.WantError(t, rank.try(request{Op: opOpen, Options: o}), mpool.ErrUnavailable, "mpiexec", "sm.name")
	rank.do(request{Op: opOpen, Options: fresh(t)})
	o.Backing = sm.Memfd
	rank.do(request{Op: opOpen, Options: o})
}

func onHost(t *testing.T, host string, o sm.Options) *peer {
	t.Helper()
	testenv.Namespaces(t)
	p := start(t, inNamespace(syscall.CLONE_NEWUTS), withEnv("SLURM_JOB_ID=7"))
	p.do(request{Op: opHostname, Text: host})
	p.do(request{Op: opOpen, Options: o})
	return p
}

func TestContainersWithTheirOwnHostNamesMeetByName(t *testing.T) {
	o := fresh(t)
	wantMeeting(t, onHost(t, "producer", o), onHost(t, "consumer", o), true)
}
