package peer

import (
	"fmt"
	"sync"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// holds is this peer's table of holds on shared blocks. A record has one bit for
// the peer, however many holds it has; here each hold has a word of its own, so
// that freeing one twice is caught.
type holds struct {
	mu         sync.Mutex
	blocks     map[int]sharedBlock // by offset
	places     map[holdKey]int     // each hold's index in its block's words
	imports    uint64
	keeps      uint64
	nextRecord int
	spare      []format.BlockWord
	ended      bool // the metadata may be gone
}

type holdKey struct {
	offset int
	word   format.BlockWord
}

type sharedBlock struct {
	record, size int
	word         format.BlockWord   // the block's own
	words        []format.BlockWord // those of the Buffers; none if the block is only kept
	marked       bool               // a pin of this process may reach it
	kept         uint64             // holds.keeps when it was last kept
}

func (p *Peer) keyOf(b raw.Buffer) holdKey { return holdKey{p.Offset(b), format.BlockWord(b.Word)} }

func (t *holds) add(key holdKey, block sharedBlock) {
	if t.blocks == nil {
		t.blocks, t.places = map[int]sharedBlock{}, map[holdKey]int{}
	}
	if block.words == nil {
		block.words, t.spare = t.spare, nil
	}
	t.places[key] = len(block.words)
	block.words = append(block.words, key.word)
	t.blocks[key.offset] = block
}

// remove ends a hold, and reports whether it was this peer's last on the block.
func (t *holds) remove(key holdKey) bool {
	block, place := t.blocks[key.offset], t.places[key]
	last := len(block.words) - 1
	block.words[place] = block.words[last]
	t.places[holdKey{key.offset, block.words[place]}] = place
	delete(t.places, key)
	block.words = block.words[:last]
	if last > 0 {
		t.blocks[key.offset] = block
		return false
	}
	delete(t.blocks, key.offset)
	t.spare = block.words
	return true
}

// keep leaves this peer among a block's holders, with no hold. It returns a serial number.
func (t *holds) keep(offset int, block sharedBlock) uint64 {
	t.keeps++
	block.words, block.kept = nil, t.keeps
	t.blocks[offset] = block
	return t.keeps
}

// lockHolds takes holds.mu unless the pool is closed.
func (p *Peer) lockHolds() error { return p.pool.LockIfOpen(&p.holds.mu) }

// withHold calls f under holds.mu, if b is a hold on a shared block.
func (p *Peer) withHold(b raw.Buffer, f func(sharedBlock, *format.Record) error) error {
	if err := p.lockHolds(); err != nil {
		return err
	}
	defer p.holds.mu.Unlock()
	key := p.keyOf(b)
	if _, ok := p.holds.places[key]; !ok {
		return core.Stale(b)
	}
	block := p.holds.blocks[key.offset]
	return f(block, &p.meta.Record[block.record])
}

// Share returns a handle to b's block, which becomes shared if it is not.
func (p *Peer) Share(b raw.Buffer) (mpool.Handle, error) {
	if lender := p.lenderOf(b); lender != nil {
		if err := lender.Promote(b); err != nil {
			return mpool.Handle{}, err
		}
	}
	if err := p.lockHolds(); err != nil {
		return mpool.Handle{}, err
	}
	defer p.holds.mu.Unlock()
	if b.Origin != p.region.Origin {
		return mpool.Handle{}, core.NotOwned(b)
	}
	r, key := p.meta, p.keyOf(b)
	if _, ok := p.holds.places[key]; ok {
		block := p.holds.blocks[key.offset]
		return p.handle(key.offset, block.record, block.word), nil
	}
	e := r.Entry(key.word.Class(), key.offset)
	if w := e.Load(); w != key.word && w != key.word.Marked() {
		return mpool.Handle{}, core.Stale(b)
	}
	if _, twice := p.holds.blocks[key.offset]; twice {
		return mpool.Handle{}, format.Damaged("the block at offset %d was granted while it was shared", key.offset)
	}
	index, err := p.newRecord()
	if err != nil {
		return mpool.Handle{}, err
	}
	rec, shared := &r.Record[index], p.handleWord(key.word, format.BlockShared)
	rec.Offset.Store(uint64(key.offset))
	rec.Size.Store(uint64(b.Size))
	rec.Word.Store(uint64(shared))
	marked := !e.CAS(key.word, shared)
	if marked && !e.CASMarked(key.word, shared) {
		rec.Discard()
		return mpool.Handle{}, core.Stale(b)
	}
	rec.HolderSet().Set(p.Slot)
	rec.Control.Store(uint64(rec.Load().Then(format.RecordOpen, 0)))
	p.holds.add(key, sharedBlock{record: index, size: b.Size, word: shared, marked: marked})
	return p.handle(key.offset, index, shared), nil
}

// addHold gives this peer a hold on a shared block, unless that has been freed.
func (p *Peer) addHold(offset, index int, w format.BlockWord, byHandle bool) (raw.Buffer, error) {
	if err := p.lockHolds(); err != nil {
		return raw.Buffer{}, err
	}
	defer p.holds.mu.Unlock()
	p.holds.imports++
	b, err := p.addHoldAs(offset, index, w, w.As(format.BlockImport).InGeneration(p.holds.imports))
	if err == nil && byHandle {
		p.meta.NoteImport()
	}
	return b, err
}

// addHoldAs adds a hold whose Buffer has the given word. The caller holds holds.mu.
func (p *Peer) addHoldAs(offset, index int, w, word format.BlockWord) (raw.Buffer, error) {
	r := p.meta
	block, held := p.holds.blocks[offset]
	if held && (block.word != w || block.record != index) || index >= len(r.Records()) {
		return raw.Buffer{}, errGone
	}
	if !held {
		rec := &r.Record[index]
		if !p.addHolder(rec, offset, w) {
			return raw.Buffer{}, errGone
		}
		size := rec.Size.Load()
		if size == 0 || size > uint64(r.Size()-offset) {
			p.removeHolder(rec)
			return raw.Buffer{}, format.Damaged("record %d gives the block at offset %d the size %d", index, offset, size)
		}
		block = sharedBlock{record: index, size: int(size), word: w}
	}
	p.holds.add(holdKey{offset, word}, block)
	return p.Buffer(offset, block.size, word), nil
}

// DropHold is Free for a buffer that is not its block's exclusive hold. If that leaves the
// block to this peer alone with a pin on it, it returns the word of the withheld block.
func (p *Peer) DropHold(b raw.Buffer) (withheld format.BlockWord, err error) {
	return p.Pass(b, func(int, format.BlockWord) {})
}

// Pass is DropHold that first calls send, while no other call can end the hold. Send is given the
// block's record and word. If it is to be called, b must have been shared.
func (p *Peer) Pass(b raw.Buffer, send func(record int, w format.BlockWord)) (withheld format.BlockWord, err error) {
	if lender := p.lenderOf(b); lender != nil && lender.End(b) {
		return 0, nil
	}
	key := p.keyOf(b)
	var kept uint64
	err = p.withHold(b, func(block sharedBlock, rec *format.Record) error {
		send(block.record, block.word)
		switch w := block.word.Next().As(p.held).Withheld(); {
		case !p.holds.remove(key):
		case !block.marked:
			p.removeHolder(rec)
		case p.takeOver(rec, key.offset, w):
			withheld = w
		default:
			kept = p.holds.keep(key.offset, block)
		}
		return nil
	})
	if kept != 0 {
		p.leaveWhenUnpinned(key.offset, kept)
	}
	return withheld, err
}

// VerifyHold checks that b is a hold on a shared block, and if asked that it is the only
// one. It reports whether the block is marked.
func (p *Peer) VerifyHold(b raw.Buffer, sole bool) (marked bool, err error) {
	if p.isLoan(b) && sole {
		return false, notSole(b)
	} else if p.isLoan(b) {
		return false, nil
	}
	err = p.withHold(b, func(block sharedBlock, rec *format.Record) error {
		if sole && (len(block.words) > 1 || !rec.HeldOnlyBy(p.Slot)) {
			return notSole(b)
		}
		marked = block.marked
		return nil
	})
	return marked, err
}

// Unshare makes the only hold on a shared block an exclusive one, of the next generation.
func (p *Peer) Unshare(b raw.Buffer) (renewed raw.Buffer, err error) {
	if p.isLoan(b) {
		return raw.Buffer{}, notSole(b)
	}
	err = p.withHold(b, func(block sharedBlock, rec *format.Record) error {
		key, held := p.keyOf(b), block.word.Next().As(p.held)
		stored := held
		if block.marked {
			stored = held.Marked()
		}
		if len(block.words) > 1 || !p.takeOver(rec, key.offset, stored) {
			return notSole(b)
		}
		p.holds.remove(key)
		renewed = p.Buffer(key.offset, b.Size, held)
		return nil
	})
	return renewed, err
}

// takeOver gives a shared block the word w and ends its record, unless another peer holds it.
func (p *Peer) takeOver(rec *format.Record, offset int, w format.BlockWord) bool {
	if !rec.Own(p.Slot, func() bool { return rec.HeldOnlyBy(p.Slot) }) {
		return false
	}
	p.meta.Entry(w.Class(), offset).Word.Store(uint64(w))
	rec.HolderSet().Clear(p.Slot)
	rec.Discard()
	return true
}

// Lookup returns one of this peer's holds on the shared block at offset.
func (p *Peer) Lookup(offset int) (b raw.Buffer, ok bool) {
	if b, ok := p.loanAt(offset); ok {
		return b, true
	}
	p.holds.mu.Lock()
	defer p.holds.mu.Unlock()
	if block := p.holds.blocks[offset]; len(block.words) > 0 {
		return p.Buffer(offset, block.size, block.words[0]), true
	}
	return b, false
}

// Held returns the buffers of the shared blocks that this peer holds. On a closed pool
// it waits for the calls in progress, which may still turn a block from one kind to the other.
func (p *Peer) Held() (held [][]byte) {
	p.holds.mu.Lock()
	defer p.holds.mu.Unlock()
	for offset, block := range p.holds.blocks {
		if len(block.words) > 0 {
			held = append(held, p.region.Data[offset:][:block.size])
		}
	}
	return held
}

func notSole(b raw.Buffer) error {
	return fmt.Errorf("%w: %s has other holders, a name, or a message that may be delivered again, and Realloc and Transfer need the only hold: copy it, or wait until they free it",
		mpool.ErrInvalid, core.Describe(b))
}
