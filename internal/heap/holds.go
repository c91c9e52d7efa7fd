package heap

import (
	"errors"
	"sync"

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
	spare      []blockWord
	ended      bool // the metadata may be gone
}

type holdKey struct {
	offset int
	word   blockWord
}

type sharedBlock struct {
	record, size int
	word         blockWord   // the block's own
	words        []blockWord // those of the Buffers; none if the block is only kept
	marked       bool        // see withhold.go
	kept         uint64      // holds.keeps when it was last kept
}

func keyOf(b raw.Buffer) holdKey { return holdKey{regionOf(b).offset(b.Data), blockWord(b.Word)} }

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

// lockHolds takes holds.mu unless the heap is closed.
func (h *Heap) lockHolds() error {
	h.holds.mu.Lock()
	if h.closed.Load() {
		h.holds.mu.Unlock()
		return ErrClosed
	}
	return nil
}

// withHold calls f under holds.mu, if b is a hold on a shared block.
func (h *Heap) withHold(b raw.Buffer, f func(sharedBlock, *record) error) error {
	if err := h.lockHolds(); err != nil {
		return err
	}
	defer h.holds.mu.Unlock()
	key := keyOf(b)
	if _, ok := h.holds.places[key]; !ok {
		return Stale(b)
	}
	block := h.holds.blocks[key.offset]
	return f(block, &h.shared().record[block.record])
}

// Share implements mpool.SharePool.
func (h *Heap) Share(buffer mpool.Buffer) (mpool.Handle, error) {
	if h.segment == nil {
		return mpool.Handle{}, errPrivate
	}
	handle, err := h.share(raw.OpenBuffer(buffer))
	if errors.Is(err, mpool.ErrNoMemory) && h.reapNow() {
		handle, err = h.share(raw.OpenBuffer(buffer))
	}
	return handle, err
}

func (h *Heap) share(b raw.Buffer) (mpool.Handle, error) {
	if err := h.lockHolds(); err != nil {
		return mpool.Handle{}, err
	}
	defer h.holds.mu.Unlock()
	if !b.Origin.OwnedBy(h.owner()) {
		return mpool.Handle{}, Stranger(b)
	}
	r, key := h.shared(), keyOf(b)
	if _, ok := h.holds.places[key]; ok {
		block := h.holds.blocks[key.offset]
		return h.handle(key.offset, block.record, block.word), nil
	}
	e := r.entry(key.word.class(), key.offset)
	if w := e.load(); w != key.word && w != key.word.marked() {
		return mpool.Handle{}, Stale(b)
	}
	index, err := h.newRecord()
	if err != nil {
		return mpool.Handle{}, err
	}
	rec, shared := &r.record[index], h.handleWord(key.word, blockShared)
	rec.offset.store(uint64(key.offset))
	rec.size.store(uint64(b.Size))
	rec.word.store(uint64(shared))
	marked := !e.swap(key.word, shared)
	if marked && !e.swapMarked(key.word, shared) {
		rec.discard()
		return mpool.Handle{}, Stale(b)
	}
	rec.holderSet().set(h.peer)
	rec.control.store(uint64(rec.load().then(recordOpen, 0)))
	h.holds.add(key, sharedBlock{record: index, size: b.Size, word: shared, marked: marked})
	return h.handle(key.offset, index, shared), nil
}

// addHold imports a shared block.
func (h *Heap) addHold(offset, index int, w blockWord) (raw.Buffer, error) {
	if err := h.lockHolds(); err != nil {
		return raw.Buffer{}, err
	}
	defer h.holds.mu.Unlock()
	r := h.shared()
	block, held := h.holds.blocks[offset]
	if held && (block.word != w || block.record != index) || index >= len(r.records()) {
		return raw.Buffer{}, errGone
	}
	if !held {
		rec := &r.record[index]
		if !h.enter(rec, offset, w) {
			return raw.Buffer{}, errGone
		}
		size := rec.size.load()
		if size == 0 || size > uint64(r.size()-offset) {
			h.leave(rec)
			return raw.Buffer{}, damaged("record %d gives the block at offset %d the size %d", index, offset, size)
		}
		block = sharedBlock{record: index, size: int(size), word: w}
	}
	r.noteImport()
	h.holds.imports++
	key := holdKey{offset, blockWord(h.holds.imports)<<generationShift | w.as(blockImport)&(1<<generationShift-1)}
	h.holds.add(key, block)
	return r.buffer(offset, block.size, key.word), nil
}

// dropHold is Free for a buffer that is not its block's exclusive hold.
func (h *Heap) dropHold(b raw.Buffer) error {
	key := keyOf(b)
	var withheld blockWord
	var kept uint64
	err := h.withHold(b, func(block sharedBlock, rec *record) error {
		switch w := block.word.next().as(h.held).withheld(); {
		case !h.holds.remove(key):
		case !block.marked:
			h.leave(rec)
		case h.takeOver(rec, key.offset, w):
			withheld = w
		default:
			kept = h.holds.keep(key.offset, block)
		}
		return nil
	})
	if withheld != 0 {
		h.freeWhenUnpinned(regionOf(b), key.offset, withheld)
	} else if kept != 0 {
		h.leaveWhenUnpinned(key.offset, kept)
	}
	return err
}

// verifyHold is inspect for such a buffer.
func (h *Heap) verifyHold(b raw.Buffer, sole bool) (marked bool, err error) {
	check := func(block sharedBlock, rec *record) error {
		if sole && (len(block.words) > 1 || !rec.heldOnlyBy(h.peer)) {
			return notSole(b)
		}
		marked = block.marked
		return nil
	}
	err = h.withHold(b, check)
	if errors.Is(err, mpool.ErrInvalid) && h.reapNow() { // the other holders may have been dead
		err = h.withHold(b, check)
	}
	return marked, err
}

// unshare is seize for such a buffer.
func (h *Heap) unshare(b raw.Buffer) (seized raw.Buffer, err error) {
	err = h.withHold(b, func(block sharedBlock, rec *record) error {
		key, held := keyOf(b), block.word.next().as(h.held)
		stored := held
		if block.marked {
			stored = held.marked()
		}
		if len(block.words) > 1 || !h.takeOver(rec, key.offset, stored) {
			return notSole(b)
		}
		h.holds.remove(key)
		seized = h.shared().buffer(key.offset, b.Size, held)
		return nil
	})
	return seized, err
}

// takeOver gives a shared block the word w and ends its record, unless another peer holds it.
func (h *Heap) takeOver(rec *record, offset int, w blockWord) bool {
	if !rec.own(h.peer, func() bool { return rec.heldOnlyBy(h.peer) }) {
		return false
	}
	h.shared().entry(w.class(), offset).word.store(uint64(w))
	rec.holderSet().clear(h.peer)
	rec.discard()
	return true
}
