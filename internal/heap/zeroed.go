package heap

import (
	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// AllocZeroed implements mpool.AllocZeroedPool. A block that has not been used since its
// span was opened is as earlier spans left it, and Meta.Touched says where there were any.
func (h *Heap) AllocZeroed(size, align int) (mpool.Buffer, error) {
	buffer, err := h.Alloc(size, align)
	b, mem := raw.OpenBuffer(buffer), buffer.Bytes()
	if format.BlockWord(b.Word)&format.FirstUse == 0 || !h.ZeroPages {
		if !h.Opaque() {
			clear(mem)
		} else if err := h.ClearNew(buffer, mem); err != nil {
			return mpool.Buffer{}, err
		}
		return buffer, err
	}
	r := regionOf(b)
	start := r.offset(b.Data)
	for u, end := start>>format.UnitShift, format.UnitsFor(start+size); u < end; {
		if h.lockCache() == nil {
			return mpool.Buffer{}, core.ErrClosed
		}
		from := r.Touched.NextSet(u, end)
		u = r.Touched.NextClear(from, end)
		proc.UnlockP()
		if from < u {
			if err := h.ClearNew(buffer, mem[max(from<<format.UnitShift-start, 0):min(u<<format.UnitShift-start, size)]); err != nil {
				return mpool.Buffer{}, err
			}
		}
	}
	return buffer, nil
}
