package mpooltest

import (
	"cmp"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/mcapool/mcapool/mpool"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	poolSize     = 4 * mib
	sparePool    = 2 * mib // the size of any further pool that a check opens
	defaultAlign = 64
	maxAlign     = 2 * mib

	// timeout bounds waits that end at once in a correct pool.
	timeout = 30 * time.Second
)

// pool is the pool under test. Its lower-case methods end the test on an error,
// so only the test's own goroutine may call them.
type pool struct {
	mpool.Mpool
	t      *testing.T
	config Config
}

func (p *pool) Unwrap() mpool.Mpool { return p.Mpool }

// AllocZeroed and FreeSlice do not unwrap, so without these the pool's own methods would go untested.
func (p *pool) AllocZeroed(size, align int) (mpool.Buffer, error) {
	return mpool.AllocZeroed(p.Mpool, size, align)
}

func (p *pool) FreeSlice(mem []byte) error { return mpool.FreeSlice(p.Mpool, mem) }

func open(t *testing.T, c Config, size int) *pool {
	t.Helper()
	return finalizeAtEnd(t, c, c.Open(t, size))
}

// finalizeAtEnd finalizes m when the test ends. A check that passes frees all that it
// allocates, so a leak then is the pool's.
func finalizeAtEnd(t *testing.T, c Config, m mpool.Mpool) *pool {
	t.Helper()
	if m == nil {
		t.Fatal("mpooltest: Config.Open or Config.Attach returned a nil pool")
	}
	t.Cleanup(func() {
		if err := m.Finalize(); err != nil && !t.Failed() && !t.Skipped() {
			t.Errorf("Finalize with every buffer freed: %v", err)
		}
	})
	if mpool.IsOpaque(m) && c.Copy == nil {
		t.Fatal("mpooltest: the CPU cannot touch this pool's memory, and Config.Copy is nil: set it to the source's copy")
	}
	return &pool{Mpool: m, t: t, config: c}
}

// otherPool opens a pool that has nothing to do with p.
func (p *pool) otherPool() *pool {
	p.t.Helper()
	return open(p.t, p.config, sparePool)
}

func (p *pool) shared() bool { return p.config.Attach != nil }

// attach returns another peer, or skips the test.
func (p *pool) attach() *pool {
	p.t.Helper()
	if !p.shared() {
		p.t.Skip("the pool is private: Config.Attach is nil")
	}
	return finalizeAtEnd(p.t, p.config, p.config.Attach(p.t, p.Mpool))
}

// peers returns p and, if it is shared, one more peer.
func (p *pool) peers() []*pool {
	p.t.Helper()
	if p.shared() {
		return []*pool{p, p.attach()}
	}
	return []*pool{p}
}

func (p *pool) alloc(size, align int) mpool.Buffer {
	p.t.Helper()
	b, err := p.Alloc(size, align)
	if err := cmp.Or(err, checkShape(b, size, align)); err != nil {
		p.t.Fatalf("Alloc(%d, %d): %v", size, align, err)
	}
	return b
}

// filled allocates a buffer and fills it with seed's pattern.
func (p *pool) filled(size, seed int) mpool.Buffer {
	p.t.Helper()
	b := p.alloc(size, 0)
	p.fill(b.Bytes(), seed)
	return b
}

func (p *pool) realloc(b mpool.Buffer, size, align int) mpool.Buffer {
	p.t.Helper()
	resized, err := p.Realloc(b, size)
	if err := cmp.Or(err, checkShape(resized, size, align)); err != nil {
		p.t.Fatalf("Realloc from %d to %d bytes: %v", len(b.Bytes()), size, err)
	}
	return resized
}

func (p *pool) free(buffers ...mpool.Buffer) {
	p.t.Helper()
	for _, b := range buffers {
		if err := p.Free(b); err != nil {
			p.t.Fatalf("Free of a held buffer of %d bytes: %v", len(b.Bytes()), err)
		}
	}
}

func (p *pool) stats() mpool.Stats {
	p.t.Helper()
	s, err := mpool.StatsOf(p)
	need(p.t, "StatsOf", err)
	return s
}

// limit returns the capacity, or 0 if the pool has none or does not say.
func (p *pool) limit() int {
	p.t.Helper()
	s, err := mpool.StatsOf(p)
	ok(p.t, "StatsOf", optional(err))
	return int(s.CapacityBytes)
}

// capacity is limit for a test that cannot run without one.
func (p *pool) capacity() int {
	p.t.Helper()
	n := p.limit()
	if n == 0 {
		p.t.Skip("the pool reports no capacity")
	}
	return n
}

// wantLive compares the statistics, if the pool keeps any.
func (p *pool) wantLive(buffers, bytes int) {
	p.t.Helper()
	s, err := mpool.StatsOf(p)
	ok(p.t, "StatsOf", optional(err))
	if err == nil && (s.LiveBuffers != int64(buffers) || s.LiveBytes != int64(bytes)) {
		p.t.Fatalf("Stats has %d live buffers of %d bytes in all, want %d of %d", s.LiveBuffers, s.LiveBytes, buffers, bytes)
	}
}

// exhaust allocates buffers of one size until the pool refuses.
func (p *pool) exhaust(size int) []mpool.Buffer {
	p.t.Helper()
	capacity := p.capacity()
	var held []mpool.Buffer
	for len(held)*size <= capacity {
		b, err := p.Alloc(size, 0)
		if err == nil {
			held = append(held, b)
			continue
		}
		want(p.t, "Alloc in a full pool", err, mpool.ErrNoMemory)
		if len(held) == 0 {
			p.t.Fatalf("Alloc(%d, 0) in an empty pool of %d bytes: %v", size, capacity, err)
		}
		return held
	}
	p.t.Fatalf("a pool of %d bytes granted %d buffers of %d", capacity, len(held), size)
	return nil
}

// wantAllRoom checks that the whole capacity is free and in one piece.
func (p *pool) wantAllRoom() {
	p.t.Helper()
	p.wantLive(0, 0)
	p.free(p.alloc(p.limit(), 0))
}

// wantRefused checks that every call that takes a buffer answers b with kind.
func (p *pool) wantRefused(what string, b mpool.Buffer, kind error) {
	p.t.Helper()
	want(p.t, "Free of "+what, p.Free(b), kind)
	for _, size := range []int{0, len(b.Bytes()), 70 * kib} {
		want(p.t, "Realloc of "+what, errOf(p.Realloc(b, size)), kind)
	}
	want(p.t, "Share of "+what, errOf(mpool.Share(p, b)), kind, errors.ErrUnsupported)
	want(p.t, "Transfer of "+what, errOf(mpool.Transfer(p, b)), kind, errors.ErrUnsupported)
	want(p.t, "Locate of "+what, errOf(mpool.Locate(p, b)), kind, errors.ErrUnsupported)
}

func errOf[T any](_ T, err error) error { return err }

// optional returns nil if err only says that the pool lacks an ability.
func optional(err error) error {
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

func ok(t *testing.T, what string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", what, err)
	}
}

// need is ok, but skips the test if the pool lacks the ability.
func need(t *testing.T, what string, err error) {
	t.Helper()
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skipf("%s: %v", what, err)
	}
	ok(t, what, err)
}

// want ends the test unless err matches one of kinds.
func want(t *testing.T, what string, err error, kinds ...error) {
	t.Helper()
	if !slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) }) {
		t.Fatalf("%s: got error %v, want one of %q", what, err, kinds)
	}
}
