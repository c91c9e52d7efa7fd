package soak

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// hold is a buffer and what it must contain.
type hold struct {
	mpool.Buffer
	stamp  stamp
	align  int
	shared bool // others may be reading it
}

func (h *hold) verify(before string) {
	if !h.stamp.fills(h.Bytes()) {
		failf("the %d bytes at %#x lost the stamp %#x before %s, and begin % x", len(h.Bytes()), h.Addr(), h.stamp, before, h.Bytes()[:min(len(h.Bytes()), 32)])
	}
}

// user is one goroutine's part of a pool's life.
type user struct {
	*life
	rng           *rand.Rand
	held          []*hold
	registrations []mpool.Registration
	cached        []byte // nil unless it has been given to Cache
}

const (
	maxHeld       = 24
	maxRegistered = 64 * kib
)

func (u *user) run(calls int) {
	moves := []func(){
		u.alloc, u.alloc, u.alloc, u.alloc, u.alloc, u.allocContext, u.realloc, u.realloc, u.freeOne, u.freeOne, u.handOver,
		u.lookup, u.register, u.deregister, u.registerBuffer, u.rarely,
	}
	if u.Scenario.shared() {
		moves = append(moves, u.share, u.transfer, u.receive, u.receive, u.receive)
	}
	for ; calls > 0 && !u.calm.Load(); calls-- {
		u.step(pick(u.rng, moves...))
	}
	for len(u.registrations) > 0 {
		u.step(u.deregister)
	}
	if u.cached != nil {
		u.step(u.toggleCache)
	}
}

func (u *user) rarely() {
	switch u.rng.IntN(8) {
	case 0:
		u.ended("Trim", mpool.Trim(u.pool))
	case 1:
		u.toggleCache()
	case 2:
		for len(u.held) > 0 {
			u.freeOne()
		}
	default:
		stats, err := mpool.StatsOf(u.pool)
		if u.granted("StatsOf", err, u.failure()...) && (stats.PinnedBytes < 0 || stats.CapacityBytes > 0 && stats.CommittedBytes > stats.CapacityBytes) {
			failf("impossible statistics: %+v", stats)
		}
	}
}

func (u *user) size() int {
	return pick(u.rng, upTo(u.rng, mib), upTo(u.rng, 4*mib), 1+u.rng.IntN(256*kib))
}

// keep takes a new hold on memory that nobody else has, and stamps it.
func (u *user) keep(b mpool.Buffer, size, align int) {
	if len(b.Bytes()) != size || b.Addr()%uintptr(max(align, 64)) != 0 {
		failf("asked for %d bytes at a multiple of %d, and got %d at %#x", size, align, len(b.Bytes()), b.Addr())
	}
	h := &hold{Buffer: b, stamp: stamp(u.rng.Uint64()), align: align}
	h.stamp.write(b.Bytes())
	u.add(h)
}

func (u *user) add(h *hold) {
	if u.held = append(u.held, h); len(u.held) > maxHeld {
		u.freeOne()
	}
}

// withOne calls f with a hold, if there is any. The hold ends unless f adds it again.
func (u *user) withOne(f func(*hold)) {
	if len(u.held) > 0 {
		i := u.rng.IntN(len(u.held))
		h := u.held[i]
		u.held = slices.Delete(u.held, i, i+1)
		f(h)
	}
}

func (u *user) alloc() { u.obtain("Alloc", u.pool.Alloc) }

func (u *user) allocContext() {
	u.obtain("AllocContext", func(size, align int) (mpool.Buffer, error) {
		ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
		defer cancel()
		return mpool.AllocContext(ctx, u.pool, size, align)
	}, context.DeadlineExceeded)
}

func (u *user) obtain(call string, alloc func(size, align int) (mpool.Buffer, error), more ...error) {
	size, align := u.size(), 0
	if u.rng.IntN(8) == 0 {
		align = 1 << u.rng.IntN(22)
	}
	b, err := alloc(size, align)
	if !u.ended(call, err, u.shortage(append(more, mpool.ErrTooLarge)...)...) {
		return
	}
	if _, pinned := b.Registration(); !pinned && (u.Scenario.has("rdma") || u.settings["registrar"] == "mlock") {
		failf("%s returned memory that is not pinned", call)
	}
	u.mu.Lock()
	reused := slices.ContainsFunc(u.stuck, func(mem []byte) bool {
		return raw.Addr(mem) < b.Addr()+uintptr(size) && b.Addr() < raw.Addr(mem)+uintptr(len(mem))
	})
	if u.mu.Unlock(); reused {
		failf("%s returned memory that could not be deregistered\nthe settings: %v", call, u.settings)
	}
	u.keep(b, size, align)
}

// needsSole returns the errors of a call that needs the only hold on h.
func needsSole(h *hold, more ...error) []error {
	if h.shared {
		return append(more, mpool.ErrInvalid)
	}
	return more
}

func (u *user) realloc() {
	u.withOne(func(h *hold) {
		size := pick(u.rng, u.size(), len(h.Bytes())+u.size(), 1+len(h.Bytes())/2)
		b, err := u.pool.Realloc(h.Buffer, size)
		if !u.ended("Realloc", err, u.shortage(needsSole(h, mpool.ErrTooLarge)...)...) {
			h.verify("the end of a Realloc that failed")
			u.add(h)
			return
		}
		if !h.stamp.fills(b.Bytes()[:min(size, len(h.Bytes()))]) {
			failf("Realloc from %d to %d bytes lost the contents", len(h.Bytes()), size)
		}
		u.keep(b, size, h.align)
	})
}

func (u *user) freeOne() {
	u.withOne(func(h *hold) {
		u.free(h)
		if u.rng.IntN(16) == 0 && u.granted("a second Free", u.pool.Free(h.Buffer), mpool.ErrStale) {
			failf("a buffer was freed twice\nthe settings: %v", u.settings)
		}
	})
}

func (u *user) handOver() {
	u.withOne(func(h *hold) {
		select {
		case u.spare <- h:
		case other := <-u.spare:
			u.free(other)
			u.add(h)
		}
	})
}

func (u *user) lookup() {
	u.withOne(func(h *hold) {
		// A block with several holds may answer with any of them.
		if b, err := mpool.Lookup(u.pool, h.Bytes()[:1]); err != nil || b.Addr() != h.Addr() || b != h.Buffer && !h.shared {
			failf("Lookup of %#x: got %#x, %v", h.Addr(), b.Addr(), err)
		}
		_, err := mpool.Locate(u.pool, h.Buffer)
		if err != nil && (u.Scenario.shared() || !errors.Is(err, errors.ErrUnsupported)) {
			failf("Locate: %v", err)
		}
		h.verify("Lookup")
		u.add(h)
	})
}

func (u *user) notice() *notice {
	notices := &u.board.notices[u.lane]
	return &notices[u.rng.IntN(len(notices))]
}

func (u *user) share() {
	u.withOne(func(h *hold) {
		if handle, err := mpool.Share(u.pool, h.Buffer); u.granted("Share", err, u.shortage()...) {
			h.shared = true
			u.notice().post(handle.String(), h.stamp)
		}
		u.add(h)
	})
}

// The first letter of a handle is in upper case if it is a transfer's.
const transferMark = "M"

func (u *user) transfer() {
	u.withOne(func(h *hold) {
		h.verify("Transfer")
		if handle, err := mpool.Transfer(u.pool, h.Buffer); u.ended("Transfer", err, needsSole(h)...) {
			u.notice().post(transferMark+handle.String()[1:], h.stamp)
		} else {
			u.add(h)
		}
	})
}

// receive stamps a transfer anew, so that a second import of it would show.
func (u *user) receive() {
	text, s, whole := u.notice().read()
	if !whole {
		return
	}
	handle, err := mpool.ParseHandle(text)
	ok(err)
	b, err := mpool.Import(u.pool, handle)
	if !u.granted("Import", err, mpool.ErrStale) {
		return
	}
	h := &hold{Buffer: b, stamp: s, shared: true}
	if h.verify("Import"); text[:1] == transferMark {
		u.keep(b, len(b.Bytes()), 0)
	} else {
		u.add(h)
	}
}
