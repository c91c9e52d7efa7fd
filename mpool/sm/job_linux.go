package sm

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/topology"
	"github.com/mcapool/mcapool/mpool"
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

// jobID returns what the processes of one job have in common, or nil outside a job.
func jobID() ([]string, error) {
	job := jobVariables()
	if os.Getenv("MPI_LOCALRANKID") == "" || os.Getenv("PMI_FD")+os.Getenv("PMI_PORT") == "" {
		return job, nil
	}
	if id := hydraJob(); id != "" {
		return append(job, id), nil
	}
	if job == nil {
		return nil, fmt.Errorf("%w: MPI_LOCALRANKID says that MPICH's mpiexec started this process, but its hydra_pmi_proxy is out of sight, "+
			"so the job cannot be told from others: set sm.name, or start mpiexec with -pmi-port", mpool.ErrUnavailable)
	}
	return job, nil
}

// jobVariables returns the values from the first launcher that set any.
func jobVariables() (values []string) {
	for _, variables := range launchers {
		if os.Getenv(variables[0]) != "" {
			for _, v := range variables {
				values = append(values, os.Getenv(v))
			}
			break
		}
	}
	return values
}

// hydraJob identifies a job of Hydra, MPICH's launcher, or returns "". Hydra puts
// no id in the environment, and asking over PMI_FD would disturb the program's own
// MPI. But its proxy, which starts the ranks of a node, is given mpiexec's address.
func hydraJob() string {
	// A wrapper may have closed the socket, and a daemon has lost its ancestors.
	for _, pid := range [...]int{socketPeer("PMI_FD"), os.Getppid()} {
		for ; pid > 0; pid = parentOf(pid) {
			cmdline, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // one that has gone is no proxy
			args := strings.Split(string(cmdline), "\x00")
			if !strings.HasSuffix(args[0], "pmi_proxy") {
				continue
			}
			// A node that the job lists under two names has two proxies.
			if i := slices.Index(args[:len(args)-1], "--control-port"); i >= 0 {
				return args[i+1]
			}
			return string(cmdline)
		}
	}
	// In a PID namespace, only what was inherited from the proxy is left: its
	// address, or its socket to an mpiexec on the same node.
	if address := os.Getenv("PMI_PORT"); address != "" {
		return address
	}
	if socket, _ := os.Readlink("/proc/self/fd/" + os.Getenv("HYDI_CONTROL_FD")); strings.HasPrefix(socket, "socket:") {
		return socket
	}
	return ""
}

// socketPeer returns the process that made the socket pair in a variable, or 0.
func socketPeer(variable string) int {
	fd, err := strconv.Atoi(os.Getenv(variable))
	if err != nil {
		return 0
	}
	peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0
	}
	return int(peer.Pid)
}

// parentOf returns 0 if the process has no parent that this one can see.
func parentOf(pid int) int { return topology.Field(fmt.Sprintf("/proc/%d/status", pid), "\nPPid:", 0) }
