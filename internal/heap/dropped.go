package heap

import (
	"runtime"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/pins"
	"github.com/mcapool/mcapool/internal/sys"
)

// A private pool that is dropped without Finalize is collected with the last of its
// Buffers. Slices of those may still be in use, so their spans stay mapped for good.
// The other pages and the metadata go back to the system.

// remains is what a region leaves outside the Go heap.
type remains struct {
	source     core.Divisible
	pageSize   int
	meta, data []byte // a retired region has no data
}

// whenDropped arranges that for r. The caller holds h.growMu.
func (h *private) whenDropped(r *region, data []byte) {
	h.cancelCleanup(r)
	if source, ok := h.Source.(core.Divisible); ok { // no other pool is collected
		h.cleanups[r] = runtime.AddCleanup(h.Heap, remains.release, remains{source, h.PageSize, r.Bytes, data})
	}
}

func (h *private) cancelCleanup(r *region) {
	h.cleanups[r].Stop()
	delete(h.cleanups, r)
}

// release has nobody to report errors to. What the system does not take back just stays.
func (d remains) release() {
	if d.data != nil {
		d.releaseData()
	}
	_ = sys.Unmap(d.meta)
}

func (d remains) releaseData() {
	kept := 0 // the end of the last span that stays
	discardUpTo := func(offset int) {
		if from, to := sys.RoundUp(kept, d.pageSize), offset&^(d.pageSize-1); from < to {
			_ = d.source.DiscardPart(d.data[from:to])
		}
	}
	sys.AvoidHugePages(d.data)
	for s := range format.NewMeta(d.meta, format.Identity{Size: len(d.data)}).BlockSpans() {
		for _, e := range s.Blocks() {
			if e.Load().Live() {
				discardUpTo(s.Start())
				kept = s.Start() + s.Units()<<format.UnitShift
				break
			}
		}
	}
	discardUpTo(len(d.data))
	if kept == 0 {
		pins.Unmapping(d.data)
		_ = sys.Unmap(d.data)
	}
}
