package mpooltest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/mcapool/mcapool/mpool"
)

var modelChecks = []check{{"RandomCallsMatchAMap", randomCalls}}

// maxHolds keeps the model within the 16 buffers that every pool has room for.
const maxHolds = 12

// A step is one random call. Pick chooses among the buffers or handles that
// exist when it runs, so any sequence of steps is a valid program.
type step struct {
	call                    string
	peer, pick, size, align int
}

func programs() *rapid.Generator[[]step] {
	names := []string{"alloc", "import", "free", "realloc", "share", "alloc", "transfer", "import", "misuse", "lookup", "trim"}
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
		return step{
			call:  rapid.SampledFrom(names).Draw(t, "call"),
			peer:  rapid.IntRange(0, 1).Draw(t, "peer"),
			pick:  rapid.IntRange(0, 1000).Draw(t, "pick"),
			size:  rapid.OneOf(rapid.IntRange(1, 5000), rapid.IntRange(5000, 100_000), rapid.IntRange(100_000, mib)).Draw(t, "size"),
			align: rapid.SampledFrom([]int{0, 1, 128, 4 * kib, 64 * kib, mib}).Draw(t, "align"),
		}
	}), 100, 200)
}

// randomCalls takes its programs from fixed seeds. rapid.Check can be seeded
// only through a flag, which belongs to the caller's own tests.
func randomCalls(t *testing.T, p *pool) {
	peers := p.peers()
	for seed := range rounds(20) {
		m := model{t: t, peers: peers, blocks: map[*block]bool{}}
		m.run(seed, programs().Example(seed))
	}
}

// model is what a pool should hold, in plain Go values.
type model struct {
	t           *testing.T
	peers       []*pool
	blocks      map[*block]bool // held or in transit
	held, stale []hold
	handles     []handle
	fills       int
}

// A block is replaced by a copy whenever its handles go stale.
type block struct {
	size, align, seed, holds int
}

type hold struct {
	peer   *pool
	buffer mpool.Buffer
	block  *block
}

type handle struct {
	value    mpool.Handle
	block    *block
	transfer bool
}

func (m *model) run(seed int, program []step) {
	done := 0
	defer func() {
		if m.t.Failed() {
			m.t.Logf("seed %d failed at step %d; the last steps were %+v", seed, done, program[max(done-10, 0):done+1])
		}
	}()
	for i, s := range program {
		done = i
		m.do(s)
		m.compare()
	}
	for _, h := range m.handles {
		if h.transfer {
			m.open(h, m.peers[0])
		}
	}
	for len(m.held) > 0 {
		m.free(m.held[len(m.held)-1])
	}
	m.peers[0].wantAllRoom()
}

// do makes a step's call, unless there is nothing to make it with.
func (m *model) do(s step) {
	peer := m.peers[s.peer%len(m.peers)]
	held, haveHeld := pick(m.held, s)
	stale, haveStale := pick(m.stale, s)
	sent, haveSent := pick(m.handles, s)
	switch {
	case s.call == "alloc" && max(len(m.held), len(m.blocks)) < maxHolds:
		m.alloc(peer, s.size, s.align)
	case s.call == "alloc" && haveHeld, s.call == "free" && haveHeld:
		m.free(held)
	case s.call == "realloc" && haveHeld:
		m.realloc(held, s.size)
	case s.call == "lookup" && haveHeld:
		m.lookup(held)
	case s.call == "share" && haveHeld:
		m.share(held)
	case s.call == "transfer" && haveHeld:
		m.transfer(held)
	case s.call == "import" && haveSent && len(m.held) < maxHolds:
		m.open(sent, peer)
	case s.call == "misuse" && haveStale:
		stale.peer.wantRefused("a hold that has ended", stale.buffer, mpool.ErrStale)
	case s.call == "trim":
		ok(m.t, "Trim", optional(mpool.Trim(peer)))
	}
}

func (m *model) compare() {
	bytes := 0
	for b := range m.blocks {
		bytes += b.size
	}
	m.peers[0].wantLive(len(m.blocks), bytes)

	// Holds on one block may share an address, so each block is listed once.
	first := map[*block]mpool.Buffer{}
	for _, h := range slices.Backward(m.held) {
		ok(m.t, "the start of a held buffer", m.peers[0].checkFill(h.buffer.Bytes()[:min(h.block.size, 256)], h.block.seed))
		first[h.block] = h.buffer
	}
	ok(m.t, "held buffers", checkDisjoint(slices.Collect(maps.Values(first))))
}

// pick favours the newest of items, since most old handles are stale.
func pick[T any](items []T, s step) (item T, found bool) {
	if len(items) == 0 {
		return item, false
	}
	return items[len(items)-1-s.pick%len(items)], true
}

// refused reports an ErrNoMemory that fragmentation by live blocks can explain.
func (m *model) refused(err error) bool {
	return errors.Is(err, mpool.ErrNoMemory) && len(m.blocks) > 0
}

func (m *model) add(peer *pool, buffer mpool.Buffer, b *block) {
	ok(m.t, "a new buffer", checkShape(buffer, b.size, b.align))
	if slices.ContainsFunc(slices.Concat(m.held, m.stale), func(h hold) bool { return h.buffer == buffer }) {
		m.t.Fatalf("the new buffer %v equals an earlier one", buffer)
	}
	b.holds++
	m.blocks[b] = true
	m.held = append(m.held, hold{peer, buffer, b})
}

func (m *model) addFilled(peer *pool, buffer mpool.Buffer, size, align int) {
	m.fills++
	m.add(peer, buffer, &block{size: size, align: align, seed: m.fills})
	m.peers[0].fill(buffer.Bytes(), m.fills)
}

func (m *model) drop(h hold) {
	m.held = slices.DeleteFunc(m.held, func(other hold) bool { return other == h })
	m.stale = append(m.stale, h)
	if h.block.holds--; h.block.holds == 0 {
		delete(m.blocks, h.block)
	}
}

func (m *model) alloc(peer *pool, size, align int) {
	if b, err := peer.Alloc(size, align); !m.refused(err) {
		ok(m.t, "Alloc", err)
		m.addFilled(peer, b, size, align)
	}
}

func (m *model) realloc(h hold, size int) {
	b, err := h.peer.Realloc(h.buffer, size)
	switch {
	case h.block.holds > 1:
		want(m.t, "Realloc of one hold of several", err, mpool.ErrInvalid)
	case !m.refused(err):
		ok(m.t, "Realloc", err)
		ok(m.t, "Realloc", checkShape(b, size, h.block.align))
		ok(m.t, "a resized buffer", m.peers[0].checkFill(b.Bytes()[:min(size, h.block.size)], h.block.seed))
		m.drop(h)
		m.addFilled(h.peer, b, size, h.block.align)
	}
}

func (m *model) free(h hold) {
	m.peers[0].intact("a buffer about to be freed", h.buffer, h.block.seed)
	h.peer.free(h.buffer)
	m.drop(h)
}

func (m *model) lookup(h hold) {
	b, err := mpool.Lookup(h.peer, h.buffer.Bytes())
	ok(m.t, "Lookup", optional(err))
	if err == nil && !slices.Contains(m.held, hold{h.peer, b, h.block}) {
		m.t.Fatalf("Lookup returned %v, which is none of this peer's holds on the block of %v", b, h.buffer)
	}
}

func (m *model) share(h hold) {
	value, err := mpool.Share(h.peer, h.buffer)
	ok(m.t, "Share", optional(err))
	if err == nil {
		m.handles = append(m.handles, handle{value: value, block: h.block})
	}
}

func (m *model) transfer(h hold) {
	value, err := mpool.Transfer(h.peer, h.buffer)
	switch {
	case errors.Is(err, errors.ErrUnsupported):
	case h.block.holds > 1:
		want(m.t, "Transfer of one hold of several", err, mpool.ErrInvalid)
	default:
		ok(m.t, "Transfer", err)
		m.drop(h)
		travelling := *h.block
		m.blocks[&travelling] = true
		m.handles = append(m.handles, handle{value: value, block: &travelling, transfer: true})
	}
}

func (m *model) open(h handle, peer *pool) {
	if !m.blocks[h.block] {
		peer.wantGone("a handle that has ended", h.value)
		return
	}
	buffer, err := mpool.Import(peer, h.value)
	ok(m.t, fmt.Sprintf("Import of a live handle (transfer: %t)", h.transfer), err)
	b := h.block
	if h.transfer {
		delete(m.blocks, b)
		b = new(*b)
	}
	m.add(peer, buffer, b)
	m.peers[0].intact("an imported buffer", buffer, b.seed)
}
