package shmfile

import (
	"fmt"

	"github.com/mcapool/mcapool/mpool"
)

// Keep calls use while a segment cannot be removed or start afresh, so that an Open in there
// joins that very segment. It refuses one that Open would start afresh or migrate. Afterwards
// the segment goes if it has no peer and nothing keeps it.
func Keep(dir, name string, use func() error) error {
	return visit(dir, name, func(f *Files) error {
		if _, err := f.openMeta(true); err != nil {
			return err
		}
		if !f.named() { // it was removed before the lock was taken
			return errAbsent
		}
		report, err := Queues(dir, name)
		if err != nil {
			return err
		}
		if !f.present && !report.Persist && !report.Kept {
			return fmt.Errorf("%w: segment %q is abandoned, and the next Open starts it afresh: remove it with mpoolctl gc", mpool.ErrUnavailable, name)
		}
		f.present = true
		return use()
	})
}
