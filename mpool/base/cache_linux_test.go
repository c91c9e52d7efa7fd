package base_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"time"
	"unsafe"
	"weak"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/sm"
)

// device is a registrar that knows which keys are alive, under a memlock limit.
type device struct {
	mu           sync.Mutex
	keys         map[uint32]grant
	issued       uint32
	limit, bytes int
}

type grant struct {
	addr   uintptr
	size   int
	access mpool.Access
}

func (d *device) Pin(mem []byte, access mpool.Access) (base.Pinned, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.limit > 0 && d.bytes+len(mem) > d.limit {
		return base.Pinned{}, mpool.ErrNoMemory
	}
	d.bytes += len(mem)
	d.issued++
	d.keys[d.issued] = grant{raw.Addr(mem), len(mem), access}
	return base.Pinned{LKey: d.issued, RKey: d.issued}, nil
}

func (d *device) Unpin(p base.Pinned) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, ok := d.keys[p.LKey]; !ok {
		return errors.New("unpinned twice")
	}
	d.bytes -= len(p.Bytes)
	delete(d.keys, p.LKey)
	return nil
}

func (d *device) grant(r mpool.Registration) (grant, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	g, ok := d.keys[r.LKey()]
	return g, ok
}

type cached struct {
	mpool.Mpool
	*device
	t   *testing.T
	mem []byte // 1 MiB, mapped and declared
}

func newCached(t *testing.T, options base.Options) cached {
	d := &device{keys: map[uint32]grant{}}
	options.Registrar = d
	c := cached{must(base.New(base.Anonymous(), base.Spec{}, options)), d, t, mapped(t, 1<<20)}
	want(t, mpool.Cache(c.Mpool, c.mem), nil)
	t.Cleanup(func() {
		if err := c.Finalize(); err != nil || len(d.keys) > 0 {
			t.Errorf("Finalize returned %v and left %d keys", err, len(d.keys))
		}
	})
	return c
}

func mapped(t *testing.T, size int) []byte {
	mem := must(sys.MapPrivate(size, 0))
	t.Cleanup(func() { want(t, sys.Unmap(mem), nil) })
	return mem
}

// use registers and deregisters mem, and returns the registration.
func (c cached) use(mem []byte, access mpool.Access) mpool.Registration {
	c.t.Helper()
	r := must(c.Register(mem, access))
	want(c.t, c.Deregister(r), nil)
	return r
}

func (c cached) counts(hits, misses, evictions int64) {
	c.t.Helper()
	if s := must(mpool.StatsOf(c.Mpool)); s.CacheHits != hits || s.CacheMisses != misses || s.CacheEvictions != evictions {
		c.t.Fatalf("%d hits, %d misses and %d evictions, want %d, %d and %d", s.CacheHits, s.CacheMisses, s.CacheEvictions, hits, misses, evictions)
	}
}

func (c cached) alive(r mpool.Registration) bool {
	_, ok := c.grant(r)
	return ok
}

const local = mpool.LocalWrite

func TestAContainedRangeIsAHitAndReportsItself(t *testing.T) {
	c := newCached(t, base.Options{})
	outer, inner := c.use(c.mem[:8192], local), c.use(c.mem[100:5000], 0)
	c.counts(1, 1, 0)
	if inner.LKey() != outer.LKey() || inner.Addr() != outer.Addr()+100 || inner.Len() != 4900 {
		t.Fatalf("the hit is %+v", inner)
	}
}

func TestIdleLocalPinsMergeOrFallBackToTheExactRange(t *testing.T) {
	c := newCached(t, base.Options{})
	idle, held := c.use(c.mem[:100], local), must(c.Register(c.mem[200:300], local))
	if g, _ := c.grant(c.use(c.mem[50:250], local)); g != (grant{raw.Addr(c.mem), 250, local}) || c.alive(idle) || !c.alive(held) {
		t.Fatalf("the merged pin is %+v", g)
	}
	want(t, c.Deregister(held), nil)
	c.limit = c.bytes + 150
	if g, _ := c.grant(c.use(c.mem[250:400], local)); g.size != 150 {
		t.Fatalf("the pin is %+v", g)
	}
}

func TestTheLeastRecentlyUsedIdlePinIsEvicted(t *testing.T) {
	for _, options := range []base.Options{{CacheCount: 4}, {CacheSize: 400}} {
		c := newCached(t, options)
		part := func(i int) []byte { return c.mem[i*8192:][:100] }
		held := must(c.Register(part(0), local))
		first, second, third := c.use(part(1), local), c.use(part(2), local), c.use(part(3), local)
		for _, i := range []int{2, 1, 3} {
			c.use(part(i), local)
		}
		c.use(part(4), local)
		if !c.alive(held) || !c.alive(first) || c.alive(second) || !c.alive(third) {
			t.Fatalf("%+v: the keys are %v", options, c.keys)
		}
		c.counts(3, 5, 1)
	}
}

func TestPinsInUseExceedTheLimitUntilTheyAreReleased(t *testing.T) {
	c := newCached(t, base.Options{CacheCount: 1})
	a, b := must(c.Register(c.mem[:1], local)), must(c.Register(c.mem[1:2], local))
	want(t, errors.Join(c.Deregister(a), c.Deregister(b)), nil)
	if c.alive(a) || !c.alive(b) {
		t.Fatalf("the keys are %v", c.keys)
	}
}

func TestTheMemlockLimitEvictsIdlePinsAndIdleRegions(t *testing.T) {
	c := newCached(t, base.Options{})
	c.limit = 1 << 20
	c.use(c.mem[:1000], local)
	want(t, c.Free(must(c.Alloc(1<<20, 0))), nil)
	held := must(c.Register(c.mem, local))
	_, err := c.Register(make([]byte, 10), local)
	want(t, err, mpool.ErrNoMemory)
	want(t, c.Deregister(held), nil)
	c.counts(0, 2, 1)
}

func TestUndeclaredMemoryNeverGetsAnOldPin(t *testing.T) {
	c := newCached(t, base.Options{})
	mem := mapped(t, 4096)
	old := must(c.Register(mem, local))
	want(t, sys.Blank(mem), nil) // other pages at the same address
	if again := c.use(mem, local); again.LKey() == old.LKey() || c.alive(again) {
		t.Fatal("the pin was shared or kept")
	}

	old, idle := must(c.Register(c.mem[:10], local)), c.use(c.mem[10:], mpool.RemoteRead)
	want(t, mpool.Uncache(c.Mpool, c.mem[:100]), mpool.ErrInvalid)
	want(t, mpool.Uncache(c.Mpool, c.mem), nil)
	want(t, mpool.Cache(c.Mpool, c.mem), nil)
	want(t, mpool.Cache(c.Mpool, c.mem[5:]), mpool.ErrInvalid)
	if c.alive(idle) || !c.alive(old) || c.use(c.mem[:10], local).LKey() == old.LKey() {
		t.Fatal("a pin outlasted Uncache, or ended while in use")
	}
}

func TestGoMemoryIsSharedOnlyWhileItIsRegistered(t *testing.T) {
	c := newCached(t, base.Options{})
	mem := make([]byte, 1000)
	outer := must(c.Register(mem, local))
	c.use(mem[10:20], local)
	c.counts(1, 1, 0)
	want(t, c.Deregister(outer), nil)
	if c.alive(outer) {
		t.Fatal("the pin was kept")
	}
}

func TestADeclaredBufferOfAnotherPoolIsForgottenWhenItIsUnmapped(t *testing.T) {
	c := newCached(t, base.Options{})
	other := must(base.New(base.Anonymous(), base.Spec{}, base.Options{Allocator: base.Direct}))
	b := must(other.Alloc(100, 0))
	want(t, mpool.Cache(c.Mpool, b.Bytes()), nil)
	r := c.use(b.Bytes(), local)
	want(t, errors.Join(other.Free(b), other.Finalize()), nil)
	if c.alive(r) {
		t.Fatal("the pin outlasted its memory")
	}
}

func TestAPinnedRegionServesItsBuffersAndStaysForThem(t *testing.T) {
	c := newCached(t, base.Options{})
	b := must(c.Alloc(100, 0))
	own, _ := b.Registration()
	r := must(c.Register(b.Bytes(), local))
	if r.LKey() != own.LKey() || c.use(b.Bytes(), mpool.RemoteRead).LKey() == own.LKey() {
		t.Fatal("the region's key should serve local access only")
	}
	want(t, c.Deregister(own), mpool.ErrInvalid)
	want(t, errors.Join(c.Free(b), mpool.Trim(c.Mpool)), nil)
	if !c.alive(r) {
		t.Fatal("Trim ended a key that is in use")
	}
	want(t, errors.Join(c.Deregister(r), mpool.Trim(c.Mpool)), nil)
	if c.alive(r) {
		t.Fatal("Trim kept an idle region")
	}
}

func TestNoPeerTrimsPagesThatAnyPoolHasPinned(t *testing.T) {
	c := newCached(t, base.Options{})
	options := sm.Options{Name: "trim", Dir: t.TempDir(), Size: 1 << 20}
	mine, theirs := must(sm.Open(options)), must(sm.Open(options))
	b := must(mine.Alloc(1<<20, 0))
	r := must(c.Register(b.Bytes(), local))
	b.Bytes()[0] = 1
	want(t, errors.Join(mine.Free(b), mpool.Trim(mine), mpool.Trim(theirs)), nil)
	if b.Bytes()[0] != 1 {
		t.Fatal("a pinned page was released")
	}
	want(t, errors.Join(c.Deregister(r), mpool.Trim(theirs)), nil)
	if committed := must(mpool.StatsOf(mine)).CommittedBytes; committed != 0 {
		t.Fatalf("%d bytes are still committed", committed)
	}
	want(t, errors.Join(mine.Finalize(), theirs.Finalize()), nil)
}

// Every registration must have a live key that covers it, with exactly the
// remote rights and remote range that were asked, until its one Deregister.
func TestRandomConcurrentCallsGetTheKeysTheyAskedFor(t *testing.T) {
	c := newCached(t, base.Options{CacheCount: 5})
	onHeap := make([]byte, 64<<10)
	var workers sync.WaitGroup
	for seed := range uint64(4) {
		workers.Go(func() {
			if err := registerAtRandom(c, rand.New(rand.NewPCG(seed, 0)), c.mem, onHeap); err != nil {
				t.Errorf("seed %d: %v", seed, err)
			}
		})
	}
	workers.Wait()
	if s := must(mpool.StatsOf(c.Mpool)); len(c.keys) > 5 || s.CacheHits+s.CacheMisses != 4*randomCalls || s.CacheHits == 0 || int(s.PinnedBytes) != c.bytes {
		t.Fatalf("%d keys of %d bytes are left, and %+v", len(c.keys), c.bytes, s)
	}
}

const randomCalls = 20_000

func registerAtRandom(c cached, random *rand.Rand, areas ...[]byte) error {
	const remote = mpool.RemoteRead | mpool.RemoteWrite
	for range randomCalls {
		mem := areas[random.IntN(len(areas))][random.IntN(12)*4096:][:1+random.IntN(2)*5000]
		access := []mpool.Access{0, local, local, mpool.RemoteRead, local | mpool.RemoteWrite}[random.IntN(5)]
		r, err := c.Register(mem, access)
		if err != nil {
			return err
		}
		if random.IntN(500) == 0 {
			err = mpool.Trim(c.Mpool)
		}
		g, alive := c.grant(r)
		addr := uintptr(unsafe.Pointer(&mem[0]))
		covers := g.addr <= addr && addr+uintptr(len(mem)) <= g.addr+uintptr(g.size)
		if err != nil || !alive || !covers || access&^g.access != 0 || g.access&remote != access&remote || access&remote != 0 && g.size != len(mem) {
			return fmt.Errorf("%d bytes with %v got %+v (%w)", len(mem), access, g, err)
		}
		if first, second := c.Deregister(r), c.Deregister(r); first != nil || !errors.Is(second, mpool.ErrStale) {
			return fmt.Errorf("Deregister returned %w, then %w", first, second)
		}
	}
	return nil
}

// hooked is a device with faults.
type hooked struct {
	*device
	afterPin func(error)
	unpinErr error
}

func (h *hooked) Pin(mem []byte, access mpool.Access) (base.Pinned, error) {
	p, err := h.device.Pin(mem, access)
	if h.afterPin != nil {
		h.afterPin(err)
	}
	return p, err
}

func (h *hooked) Unpin(p base.Pinned) error {
	if h.unpinErr != nil {
		return h.unpinErr
	}
	return h.device.Unpin(p)
}

func newHooked(d *device) (*hooked, mpool.Mpool) {
	h := &hooked{device: d}
	return h, must(base.New(base.Anonymous(), base.Spec{}, base.Options{Registrar: h}))
}

func TestTheMemlockLimitWaitsForTheIdlePinsOfABusyPool(t *testing.T) {
	c := newCached(t, base.Options{})
	c.limit = 1000
	h, busy := newHooked(c.device)
	mem := mapped(t, 4096)
	want(t, mpool.Cache(busy, mem), nil)
	want(t, busy.Deregister(must(busy.Register(mem[:900], local))), nil)

	var registering sync.WaitGroup
	h.afterPin = func(error) {
		registering.Go(func() {
			if _, err := c.Register(c.mem[:500], local); err != nil {
				t.Error(err)
			}
		})
		time.Sleep(50 * time.Millisecond) // busy stays locked while that call meets the limit
	}
	must(busy.Register(mem[1000:1001], local))
	registering.Wait()
	want(t, busy.Finalize(), nil)
}

func TestAPinIsRetriedIfAnotherCallMadeTheRoom(t *testing.T) {
	c := newCached(t, base.Options{})
	c.limit = 1000
	c.use(c.mem[:900], local)
	h, p := newHooked(c.device)
	h.afterPin = func(error) { want(t, mpool.Trim(c.Mpool), nil) }
	_, err := p.Register(mapped(t, 4096)[:500], local)
	want(t, errors.Join(err, p.Finalize()), nil)
}

func TestTrimLeavesThePagesOfAKeyThatCouldNotBeEnded(t *testing.T) {
	h, p := newHooked(&device{keys: map[uint32]grant{}})
	owner := must(base.New(base.Anonymous(), base.Spec{}, base.Options{}))
	b := must(owner.Alloc(1<<20, 0))
	r := must(p.Register(b.Bytes(), mpool.RemoteWrite))
	h.unpinErr = errors.New("a window is bound")
	want(t, p.Deregister(r), h.unpinErr)
	want(t, errors.Join(owner.Free(b), mpool.Trim(owner)), nil)
	if committed := must(mpool.StatsOf(owner)).CommittedBytes; committed < 1<<20 {
		t.Errorf("only %d bytes are still committed", committed)
	}
	want(t, errors.Join(owner.Finalize(), p.Finalize()), nil)
}

func TestGoMemoryThatCouldNotBeUnpinnedIsNeverCollected(t *testing.T) {
	h, p := newHooked(&device{keys: map[uint32]grant{}})
	h.unpinErr = errors.New("a window is bound")
	mem := make([]byte, 1000)
	object := weak.Make(&mem[0])
	want(t, p.Deregister(must(p.Register(mem, local))), h.unpinErr)
	want(t, p.Finalize(), nil)
	runtime.GC()
	if object.Value() == nil {
		t.Fatal("the runtime may hand out memory that a device can write")
	}
}
