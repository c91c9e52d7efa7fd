package sm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/spelling"
	"github.com/mcapool/mcapool/mpool"
)

// checkOldName refuses to create the segment of a default name while this user has
// a persistent one under the name that the first release gave the same pool.
func checkOldName(dir, name, pool string) error {
	old := oldName(pool)
	listed, _ := shmfile.List(dir) // Open reports what is wrong with the directory
	for _, stored := range append([]string{old}, listed...) {
		// Each spelling of a pool's name had a segment of its own.
		if stored == name || spelling.Fold(stored) != spelling.Fold(old) {
			continue
		}
		// Only later releases mark a name as made up, and their names have not changed.
		report, err := shmfile.Inspect(dir, stored, false)
		if err != nil || !report.Persist || report.MadeUpName || int(report.Info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
			continue
		}
		if _, err := shmfile.Inspect(dir, name, false); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		return fmt.Errorf("%w: %s has the persistent segment %q, but this pool's default name is %q, which would be a new and empty one: "+
			"set sm.name to %[3]q to open it or to another name to leave it alone, or remove it with mpoolctl rm", mpool.ErrInvalid, dir, stored, name)
	}
	return nil
}

func oldName(pool string) string {
	name := fmt.Sprintf("u%d-", os.Geteuid())
	if job := jobVariables(); job != nil {
		name += "job" + shmfile.Digest(append([]string{shmfile.HostName()}, job...)...) + "-"
	}
	if pool == "" {
		return name + "default"
	}
	return name + "pool-" + strings.ToLower(pool)
}
