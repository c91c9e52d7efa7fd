package debug

import (
	"container/list"
	"errors"
	"fmt"

	"github.com/mcapool/mcapool/mpool"
)

const (
	// MaxQuarantine is the most bytes that a quarantine should have. It also bounds
	// the poison in one block, which would otherwise commit all of a sparse buffer.
	MaxQuarantine = 64 << 20

	maxQuarantined = 4096 // blocks
)

// freed is a block in quarantine.
type freed struct {
	*record
	reissued  mpool.Buffer
	ended     site
	place     *list.Element
	inspected bool
}

func (f *freed) poisoned() []byte {
	mem := f.extent()
	return mem[:min(len(mem), MaxQuarantine)]
}

// checkPoison reports a write and mends the poison, so that it is reported once.
func (p *Pool) checkPoison(f *freed) error {
	i, value, err := p.firstOther(f.poisoned(), poisonByte)
	if i < 0 {
		return err
	}
	p.findings.add(p.core.Fill(f.poisoned(), poisonPattern))
	return fmt.Errorf("%w: write after free: found %#02x at offset %d of %v: something kept its slice%v%v",
		mpool.ErrCorrupt, value, i, f.record, f.made, f.ended)
}

// quarantine is the blocks that were freed last.
type quarantine struct {
	order  list.List // of *freed, oldest first
	byAddr map[uintptr]*freed
	bytes  int
}

func (q *quarantine) len() int { return len(q.byAddr) }

func (q *quarantine) add(f *freed) {
	f.place = q.order.PushBack(f)
	q.byAddr[f.buffer.Addr()] = f
	q.bytes += f.room
}

func (q *quarantine) remove(f *freed) {
	q.order.Remove(f.place)
	delete(q.byAddr, f.buffer.Addr())
	q.bytes -= f.room
}

// retire poisons a reissued block and puts it in quarantine, if it may stay there.
func (p *Pool) retire(r *record, reissued mpool.Buffer, at site) {
	r.room, _ = p.options.Blocks.Shape(reissued) // an import had none while it was shared
	f := &freed{record: r, reissued: reissued, ended: at}
	err := p.core.Fill(f.poisoned(), poisonPattern)
	p.findings.add(err)
	shared := p.options.Shared
	if err != nil || f.room > p.options.Quarantine || shared == nil && p.waiters.Load() > 0 {
		p.findings.add(p.inner.Free(reissued))
		return
	}
	if shared != nil {
		p.findings.add(shared.FreeUnhinted(reissued))
	}
	p.quarantine.add(f)
	for p.quarantine.bytes > p.options.Quarantine || p.quarantine.len() > maxQuarantined {
		p.evict()
	}
}

// evict checks the oldest block and lets it go.
func (p *Pool) evict() {
	f := p.quarantine.order.Front().Value.(*freed)
	p.quarantine.remove(f)
	inspect := func() { p.findings.add(p.checkPoison(f)) }
	if shared := p.options.Shared; shared != nil {
		p.findings.add(shared.InspectAndFree(f.reissued, inspect))
		return
	}
	inspect()
	p.findings.add(p.inner.Free(f.reissued))
}

func (p *Pool) flush() {
	for p.quarantine.len() > 0 {
		p.evict()
	}
}

// inspectNew checks the blocks that were freed since the last allocation, since the
// next may sweep their spans away.
func (p *Pool) inspectNew() {
	if p.options.Shared == nil {
		return
	}
	for e := p.quarantine.order.Back(); e != nil && !e.Value.(*freed).inspected; e = e.Prev() {
		f := e.Value.(*freed)
		f.inspected = true
		p.findings.add(p.options.Shared.Inspect(f.reissued, func() { p.findings.add(p.checkPoison(f)) }))
	}
}

// reused checks a watched block that has been allocated again as b.
func (p *Pool) reused(b mpool.Buffer) {
	if f := p.forget(b.Addr()); f != nil && p.options.Shared.Follows(b, f.reissued) {
		p.findings.add(p.checkPoison(f))
	}
}

// forget ends the watch on a watched block at addr, and returns it if there is one.
func (p *Pool) forget(addr uintptr) *freed {
	f := p.quarantine.byAddr[addr]
	if f != nil {
		p.quarantine.remove(f)
	}
	return f
}

// explain adds to ErrStale where b ended, if that is still known.
func (p *Pool) explain(b mpool.Buffer, err error) error {
	if f := p.quarantine.byAddr[b.Addr()]; f != nil && f.buffer == b && errors.Is(err, mpool.ErrStale) {
		return fmt.Errorf("%w%v%v", err, f.made, f.ended)
	}
	return err
}
