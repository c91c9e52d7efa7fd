package shmfile

import (
	"cmp"
	"slices"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/sys"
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
