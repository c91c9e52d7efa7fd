package shared

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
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

func TestTwoMpirunsAtOnceDoNotMeet(t *testing.T) {
	mpirun := testenv.Program(t, "mpirun", "openmpi-bin")
	self, err := os.Executable()
	testenv.Must(t, err)
	launch := func(cmd *exec.Cmd) {
		cmd.Path, cmd.Args = mpirun, []string{mpirun, "--allow-run-as-root", "-np", "1", self}
		cmd.Env = append(cmd.Env, "TMPDIR="+t.TempDir())
	}
	o := unnamed(t)
	a, b := join(t, o, launch), join(t, o, launch)
	wantMeeting(t, a, b, false)
	for _, p := range []*peer{a, b} {
		p.do(request{Op: opFinalize})
		testenv.Must(t, p.in.Close())
		testenv.Must(t, p.cmd.Wait())
	}
	wantEmpty(t, o.Dir)
}

func onHost(t *testing.T, host string, o sm.Options) *peer {
	t.Helper()
	testenv.Namespaces(t)
	p := start(t, inNamespace(syscall.CLONE_NEWUTS), withEnv("SLURM_JOB_ID=7"))
	p.do(request{Op: opHostname, Text: host})
	p.do(request{Op: opOpen, Options: o})
	return p
}

func TestAJobsNodesThatShareADirectoryDoNotMeet(t *testing.T) {
	o := unnamed(t)
	first := onHost(t, "node1", o)
	wantMeeting(t, first, onHost(t, "node1", o), true)
	wantMeeting(t, first, onHost(t, "node2", o), false)
}

func TestContainersWithTheirOwnHostNamesMeetByName(t *testing.T) {
	o := fresh(t)
	wantMeeting(t, onHost(t, "producer", o), onHost(t, "consumer", o), true)
}
