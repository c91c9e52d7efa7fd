package sm

import (
	"fmt"
	"os"
	"strings"

	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/spelling"
)

// defaultName returns the name of a segment in dir that the user did not name.
// Whether two machines share dir is left to shmfile, which adds a suffix if so.
func defaultName(dir, pool string, persist bool) (string, error) {
	job, err := jobID()
	if err != nil {
		return "", err
	}
	name := fmt.Sprintf("u%d-", outerUID())
	if job != nil {
		if shmfile.UnknownVolume(dir) {
			job = append([]string{shmfile.HostName()}, job...) // the job's other nodes may mount it
		}
		name += "job" + shmfile.Digest(job...) + "-"
	}
	switch pool = spelling.Fold(pool); {
	case pool == "" && job == nil && !persist:
		return name + executableName(), nil
	case pool == "":
		return name + "default", nil
	case shmfile.CheckName(name+"pool-"+pool) != nil:
		return name + "pool" + shmfile.Digest(pool), nil // its letters take too many bytes
	}
	return name + "pool-" + pool, nil
}

// outerUID returns the effective user as the parent user namespace knows it, since
// every user can be root in a namespace of their own. The kernel shows no further.
func outerUID() uint32 {
	uid := uint32(os.Geteuid())
	table, _ := os.ReadFile("/proc/self/uid_map") // a kernel without user namespaces has none
	for line := range strings.Lines(string(table)) {
		var inner, outer, count uint32
		if _, err := fmt.Sscan(line, &inner, &outer, &count); err == nil && uid >= inner && uid-inner < count {
			return outer + uid - inner
		}
	}
	return uid
}
