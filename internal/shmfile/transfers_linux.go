package shmfile

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// Transfers returns a segment's transfers that match, oldest first. With drop it frees
// them, while peers work on, and returns those that nobody imported first. A sender
// that is given as attached is alive.
func Transfers(dir, name string, match func(format.Transfer) bool, drop bool) (transfers []format.Transfer, err error) {
	err = visit(dir, name, func(f *Files) error {
		return f.viewReady(drop, func(view format.View) (err error) {
			alive := map[int]bool{}
			for t := range view.Transfers() {
				if _, known := alive[t.Slot]; !known && t.Sender == format.SenderAttached {
					if alive[t.Slot], err = sys.IsLocked(f.meta, firstSlotByte+t.Slot); err != nil {
						return err
					}
				}
				if t.Sender == format.SenderAttached && !alive[t.Slot] {
					t.Sender = view.Departure(t)
				}
				if match(t) && (!drop || view.Drop(t)) {
					transfers = append(transfers, t)
				}
			}
			return nil
		})
	})
	slices.SortStableFunc(transfers, func(a, b format.Transfer) int { return cmp.Compare(b.Age, a.Age) })
	return transfers, err
}

// viewReady opens and views a segment, and refuses one that is not ready.
func (f *Files) viewReady(write bool, use func(format.View) error) error {
	head, err := f.openMeta(write)
	if err != nil {
		return err
	}
	if head.Phase != format.Ready {
		return notReady(f.name)
	}
	return f.view(head, use)
}

func notReady(name string) error {
	return fmt.Errorf("%w: segment %q is half created or removed: try again, or run mpoolctl gc if its process died", mpool.ErrUnavailable, name)
}

// openMeta opens the metadata. To write, it also keeps the files from starting afresh.
func (f *Files) openMeta(write bool) (head format.Head, err error) {
	access := os.O_RDONLY
	if write {
		access = os.O_RDWR
	}
	if f.meta, _, err = openPlain(f.metaPath(), access); errors.Is(err, errAbsent) {
		return head, f.inspectLoneData(new(Report), true)
	} else if err != nil {
		return head, err
	}
	var hadPeers bool
	if write {
		if hadPeers, err = inUse(f.meta); err != nil {
			return head, err
		}
		if f.locks, err = reopen(f.meta); err != nil {
			return head, err
		}
		if err := awaitShared(f.locks, presenceByte, "creating or removing ", nil); err != nil {
			return head, err
		}
	}
	head, err = f.readHead()
	f.present = hadPeers && err == nil // the last peer may leave meanwhile
	return head, err
}
