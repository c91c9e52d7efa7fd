package peer

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/mcapool/mcapool/internal/format"
)

// waits is what this peer's goroutines wait for in queues, names and budgets. A wait is written to
// the segment only when its sleeper polls, so most of those that end at once write nothing there.
type waits struct {
	mu      sync.Mutex // is the last lock of all
	calls   map[format.WaitWord]int
	shown   []format.WaitWord // by cell
	shownAt int64             // in Unix milliseconds
	stopped bool              // the metadata may be gone
}

// ChangeWait notes that a goroutine which waited for one thing now waits for another. Either may be 0.
func (p *Peer) ChangeWait(from, to format.WaitWord) {
	if from == to {
		return
	}
	w := &p.waits
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.calls == nil {
		w.calls = map[format.WaitWord]int{}
	}
	if to != 0 {
		w.calls[to]++
		p.rewriteWait(to, to) // a caller that waits in slices, as Python does, would seldom be shown
	}
	if w.calls[from] > 1 {
		w.calls[from]--
		return
	}
	delete(w.calls, from)
	p.rewriteWait(from, 0)
}

// rewriteWait changes the cell in which the last ShowWaits put a wait, if there is one. The caller holds waits.mu.
func (p *Peer) rewriteWait(shown, to format.WaitWord) {
	if i := slices.Index(p.waits.shown, shown); i >= 0 && !p.waits.stopped {
		p.meta.Header.Info[p.Slot].Waits[i].Write(uint64(to))
	}
}

// ShowWaits writes the waits for the tools to see, and renews their lease.
func (p *Peer) ShowWaits() {
	const interval = 20 // milliseconds, since every goroutine that waits for a load calls this
	w, now := &p.waits, format.UnixMilli()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped || uint64(now-w.shownAt) < interval {
		return
	}
	w.shown = slices.AppendSeq(w.shown[:0], maps.Keys(w.calls))
	slices.SortFunc(w.shown, func(a, b format.WaitWord) int { return cmp.Or(cmp.Compare(a.Kind(), b.Kind()), cmp.Compare(a, b)) })
	w.shown, w.shownAt = w.shown[:min(len(w.shown), format.MaxWaits)], now
	var words [format.MaxWaits]format.WaitWord
	copy(words[:], w.shown)
	for i, word := range words {
		p.meta.Header.Info[p.Slot].Waits[i].Write(uint64(word))
	}
	p.meta.Header.Slots[p.Slot].WaitsUntil.Write(uint64(now + format.WaitLease.Milliseconds()))
}

// StopWaits ends the showing of waits, for a peer that is leaving.
func (p *Peer) StopWaits() {
	p.waits.mu.Lock()
	defer p.waits.mu.Unlock()
	p.waits.stopped = true
	p.meta.Header.Slots[p.Slot].WaitsUntil.Write(0)
}

// Peers describes the occupied slots. The caller keeps the metadata mapped.
func (p *Peer) Peers() ([]format.PeerUsage, error) {
	if err := p.mapAreas(); err != nil {
		return nil, err
	}
	var areas format.Areas
	if area := p.queues.area.Load(); area != nil {
		areas.Queues = area.QueueArea
	}
	if area := p.names.Load(); area != nil {
		areas.Names = area.NameArea
	}
	return p.meta.View(areas).Usage().Peers, nil
}
