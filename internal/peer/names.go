package peer

import (
	"errors"
	"math/rand/v2"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/names"
	"github.com/mcapool/mcapool/internal/raw"
)

// Names returns the names' area. Unless it is to create that, it returns nil if there is none.
// The caller keeps the metadata mapped.
func (p *Peer) Names(create bool) (*names.Area, error) {
	if area := p.names.Load(); area != nil || !create && p.meta.Header.Names.Load() == 0 {
		return area, nil
	}
	p.queues.mu.Lock()
	defer p.queues.mu.Unlock()
	if p.names.Load() == nil {
		mapped, err := p.MapNames()
		if err != nil {
			return nil, err
		}
		mapped.Seed.CAS(0, rand.Uint64()|1)
		p.meta.Header.Names.Store(1)
		p.names.Store(&names.Area{NameArea: mapped, Meta: p.meta, Slot: p.Slot, Commit: p.CommitNames, FreeIfUnheld: p.freeIfUnheld})
	}
	return p.names.Load(), nil
}

// WithShared calls use while no other call can end b, which has been shared.
func (p *Peer) WithShared(b raw.Buffer, use func(format.Block)) error {
	return p.withHold(b, func(block sharedBlock, _ *format.Record) error {
		use(format.Block{Offset: p.Offset(b), Record: block.record, Size: block.size, Stamp: block.word})
		return nil
	})
}

// HoldNamed gives this peer a hold on a block that a name had, and reports false if it has been freed.
func (p *Peer) HoldNamed(block format.Block) (b raw.Buffer, ok bool, err error) {
	r := p.meta
	if block.Offset >= r.Size() || block.Record >= len(r.Records()) || !block.Stamp.Class().Valid() {
		return b, false, nil
	}
	// Free will want the block's word. Reading it here has its miss in the cache overlap the record's.
	if !r.Record[block.Record].Names(block.Offset, block.Stamp) || r.Entry(block.Stamp.Class(), block.Offset).Load() != block.Stamp {
		return b, false, nil
	}
	if b, err = p.addHold(block.Offset, block.Record, block.Stamp, false); errors.Is(err, errGone) {
		return b, false, nil
	}
	return b, err == nil, err
}

// NameUsage walks the names, and returns how many there can be. The caller keeps the metadata mapped.
func (p *Peer) NameUsage() (usage format.NameUsage, limit int, err error) {
	area, err := p.Names(false)
	if area != nil {
		usage, err = area.Usage()
	}
	return usage, format.NameLimit(p.meta.Size()), err
}
