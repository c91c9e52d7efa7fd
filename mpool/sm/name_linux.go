package sm

import (
	"fmt"
	"os"
	"strings"

	"github.com/mcapool/mcapool/internal/shmfile"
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
			var job []string
			for _, v := range variables {
				job = append(job, os.Getenv(v))
			}
			name += "job" + shmfile.Digest(job...) + "-"
			break
		}
	}
	if pool == "" {
		return name + "default"
	}
	return name + "pool-" + strings.ToLower(pool)
}
