package sm

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"

	"github.com/mcapool/mcapool/internal/sys"
)

// launchers lists the variables that together identify a job, by launcher. The
// first of each says whether that launcher started the process. An mpirun inside
// a Slurm allocation is a job of its own, so it comes first.
var launchers = [][]string{
	// Open MPI 4's namespace has only 16 bits that differ between mpiruns; the key is random.
	{"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"},
	{"OMPI_MCA_ess_base_jobid", "OMPI_MCA_orte_precondition_transports"},
	{"PMI_KVSNAME"},
	{"SLURM_JOB_ID", "SLURM_STEP_ID"},
	{"SLURM_JOBID", "SLURM_STEPID"},
}

// defaultName lets one user's processes meet, or one job's ranks on one node.
func defaultName(pool string) string {
	name := fmt.Sprintf("u%d-", os.Geteuid())
	for _, variables := range launchers {
		if os.Getenv(variables[0]) != "" {
			job := []string{hostname()}
			for _, v := range variables {
				job = append(job, os.Getenv(v))
			}
			name += "job" + digest(job...) + "-"
			break
		}
	}
	if pool == "" {
		return name + "default"
	}
	return name + "pool-" + strings.ToLower(pool)
}

// onThisNode keeps apart the nodes that mount dir. They would not see each
// other's writes, and would grant the same blocks.
func onThisNode(name, dir string) string {
	if volume, err := sys.VolumeOf(dir, dir); err == nil && volume.Remote {
		return name + "@" + digest(hostname())
	}
	return name
}

func hostname() string {
	name, _ := os.Hostname() // uname does not fail
	return name
}

// digest makes any text fit to be in a file's name.
func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return fmt.Sprintf("%x", sum[:8])
}
