package pins

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/mpool"
)

// A Guard knows which of one pool's blocks are reached by pins that Register made,
// through any pool. It holds back the release of such a block, and the end of the
// pool's Finalize, until those pins have ended. Blocks are named by their addresses.
type Guard struct {
	used atomic.Bool // blocks is not empty

	mu       sync.Mutex
	mark     Marker
	opaque   bool
	regions  disjoint[struct{}]
	blocks   map[uintptr]*block
	withheld int            // blocks that have a release
	busy     int            // live pins, plus pending calls of finish
	later    []func() error // from AfterUnpin; they run when busy falls to 0
}

// A Marker returns the blocks that make up [from, to), which lies in one region, and
// makes sure that their holder asks the Guard before it gives them up. It fails if
// this process does not hold them all. It is called under a table's lock.
type Marker func(from, to uintptr) (blocks []uintptr, err error)

type block struct {
	pins    map[*Pin]struct{}
	stuck   []extent     // of the pins that could not be ended
	release func() error // set once the block is freed
}

// guarded is the blocks of one pool that a pin reaches.
type guarded struct {
	guard  *Guard
	blocks []uintptr
}

// Reach says what still reaches a block.
type Reach uint8

// The answers of [Guard.Evict].
const (
	Unreached  Reach = iota
	Registered       // by a registration that has not ended
	Stuck            // by a pin that could not be ended
)

// SetMarker is for a pool that cuts its regions up. Without one, each region is one block.
func (g *Guard) SetMarker(mark Marker) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.mark = mark
}

// SetOpaque says that the CPU cannot touch the regions, so that no pool tries to mlock them.
func (g *Guard) SetOpaque() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.opaque = true
}

var errOpaque = fmt.Errorf("mpool: %w: mlock cannot pin memory that the CPU cannot touch: set registrar to one that knows the device", errors.ErrUnsupported)

// Watch adds a region of the pool.
func (g *Guard) Watch(region []byte) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.regions.insert(extentOf(region), struct{}{})
}

// Unwatch undoes Watch, before the region's addresses can become another's.
func (g *Guard) Unwatch(region []byte) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.regions.remove(extentOf(region))
}

// Any reports whether any block is reached. It takes no lock.
func (g *Guard) Any() bool { return g.used.Load() }

// Evict ends the idle pins that reach a block. The others serve no later Register,
// and end with their last registration.
func (g *Guard) Evict(addr uintptr) Reach {
	pins, reach := g.pinsOf(addr)
	if len(pins) == 0 {
		return reach
	}
	for _, p := range pins {
		t := p.table
		t.mu.Lock()
		if _, ok := t.all[p]; ok {
			t.keepError(t.drop(p))
		}
		t.unlock()
	}
	_, reach = g.pinsOf(addr)
	return reach
}

func (g *Guard) pinsOf(addr uintptr) ([]*Pin, Reach) {
	g.mu.Lock()
	defer g.mu.Unlock()
	b := g.blocks[addr]
	if b == nil {
		return nil, Unreached
	}
	reach := Registered
	if len(b.stuck) > 0 {
		reach = Stuck
	}
	return slices.Collect(maps.Keys(b.pins)), reach
}

// Release calls release once nothing reaches a freed block: at once, or in the call
// that ends its last pin, or never if one is stuck. It replaces an earlier release.
func (g *Guard) Release(addr uintptr, release func() error) error {
	g.Evict(addr)
	g.mu.Lock()
	b := g.blocks[addr]
	if b == nil {
		g.mu.Unlock()
		return release()
	}
	defer g.mu.Unlock()
	if b.release == nil {
		g.withheld++
	}
	b.release = release
	return nil
}

// Reached returns the parts of a region that pins reach. They may overlap.
func (g *Guard) Reached(region []byte) (parts [][]byte) {
	g.mu.Lock()
	defer g.mu.Unlock()
	whole := extentOf(region)
	add := func(e extent) {
		if e.overlaps(whole) {
			e = e.within(whole)
			parts = append(parts, region[e.from-whole.from:e.to-whole.from])
		}
	}
	for _, b := range g.blocks {
		for p := range b.pins {
			add(p.extent)
		}
		for _, e := range b.stuck {
			add(e)
		}
	}
	return parts
}

// Explain adds to a refusal the freed blocks that are not available yet.
func (g *Guard) Explain(refusal error) error {
	if !g.Any() || !errors.Is(refusal, mpool.ErrNoMemory) {
		return refusal
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.withheld == 0 {
		return refusal
	}
	return &withheldError{refusal, g.withheld}
}

// withheldError formats its message only on demand, so that a refusal stays cheap.
type withheldError struct {
	refusal error
	blocks  int
}

func (e *withheldError) Unwrap() error { return e.refusal }

func (e *withheldError) Error() string {
	return fmt.Sprintf("%v; freed buffers that are still registered keep their room until Deregister, or for good if that failed: there are %d", e.refusal, e.blocks)
}

// AfterUnpin calls f once every pin has ended or is stuck, after the releases and the
// functions given before. It returns f's error if that is at once.
func (g *Guard) AfterUnpin(f func() error) error {
	g.mu.Lock()
	g.busy++
	g.later = append(g.later, f)
	g.mu.Unlock()
	return g.finish(nil)
}

// Close ends the watch on all regions. The pins that there are still count.
func (g *Guard) Close() { guards.remove(g) }

// finish calls releases and decrements g.busy. The last call also runs g.later.
func (g *Guard) finish(releases []func() error) (err error) {
	for _, release := range releases {
		err = errors.Join(err, release())
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.busy == 1 && len(g.later) > 0 {
		f := g.later[0]
		g.later = g.later[1:]
		g.mu.Unlock()
		err = errors.Join(err, f())
		g.mu.Lock()
	}
	g.busy--
	return err
}

// enterGuards records p with each pool whose blocks it reaches. The caller holds the
// table's lock, and has not pinned the memory yet.
func (p *Pin) enterGuards() error {
	for g := range guards.all() {
		if err := g.enter(p); err != nil {
			p.leaveGuards(false)
			return fmt.Errorf("registering %s at %#x: %w", quantity.Bytes(p.size()), p.from, err)
		}
	}
	return nil
}

func (g *Guard) enter(p *Pin) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	var blocks []uintptr
	for _, region := range g.regions.overlapping(p.extent) {
		if g.opaque && p.table.Mlocks {
			return errOpaque
		}
		more, err := g.blocksOf(region.extent, p.within(region.extent))
		if err != nil {
			return err
		}
		blocks = append(blocks, more...)
	}
	if len(blocks) == 0 {
		return nil
	}
	for _, addr := range blocks {
		if g.blocks[addr] == nil {
			g.blocks[addr] = &block{pins: map[*Pin]struct{}{}}
		}
		g.blocks[addr].pins[p] = struct{}{}
	}
	g.used.Store(true)
	g.busy++
	p.guarded = append(p.guarded, guarded{g, blocks})
	return nil
}

func (g *Guard) blocksOf(region, part extent) ([]uintptr, error) {
	if g.mark != nil {
		return g.mark(part.from, part.to)
	}
	if b := g.blocks[region.from]; b != nil && b.release != nil {
		return nil, NotHeld(part.from)
	}
	return []uintptr{region.from}, nil
}

// NotHeld returns a Marker's error.
func NotHeld(addr uintptr) error {
	return fmt.Errorf("%w: the pool memory at %#x is in no buffer that this process holds: register a buffer's own bytes, before you free or transfer it",
		mpool.ErrStale, addr)
}

// leaveGuards undoes enterGuards after the unpin. Table.unlock then releases the blocks.
func (p *Pin) leaveGuards(stuck bool) {
	for _, in := range p.guarded {
		releases := in.guard.leave(p, in.blocks, stuck)
		p.table.deferred = append(p.table.deferred, func() error { return in.guard.finish(releases) })
	}
	p.guarded = nil
}

func (g *Guard) leave(p *Pin, blocks []uintptr, stuck bool) (releases []func() error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, addr := range blocks {
		b := g.blocks[addr]
		delete(b.pins, p)
		if stuck {
			b.stuck = append(b.stuck, p.extent)
		}
		if len(b.pins) > 0 || len(b.stuck) > 0 {
			continue
		}
		delete(g.blocks, addr)
		if b.release != nil {
			g.withheld--
			releases = append(releases, b.release)
		}
	}
	g.used.Store(len(g.blocks) > 0)
	return releases
}
