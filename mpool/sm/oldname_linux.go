package sm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/spelling"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// checkOldName refuses to create the segment of a default name while this user has a
// persistent one under a name that the same pool had before: in the first release, or
// in a user namespace with another mapping.
func checkOldName(dir, name, pool string, persist bool) error {
	old := oldName(pool)
	withoutUser := func(name string) string { return userPrefix.ReplaceAllString(name, "/") }
	listed, _ := shmfile.List(dir) // Open reports what is wrong with the directory
	for _, stored := range append([]string{old}, listed...) {
		// Each spelling of a pool's name had a segment of its own.
		released := spelling.Fold(stored) == spelling.Fold(old)
		remapped := persist && withoutUser(stored) == withoutUser(name)
		if stored == name || !released && !remapped {
			continue
		}
		report, err := shmfile.Inspect(dir, stored, false)
		if err != nil || !report.Persist || report.DefaultName && !remapped || sys.OwnerOf(report.Info) != os.Geteuid() {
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

var userPrefix = regexp.MustCompile(`^u\d+-`)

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
