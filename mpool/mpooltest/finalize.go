package mpooltest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/mcapool/mcapool/mpool"
)

var finalizeChecks = []check{
	{"TwiceDoesNothing", func(t *testing.T, p *pool) {
		p.free(p.alloc(100, 0))
		ok(t, "Register", optional(errOf(p.Register(make([]byte, 100), mpool.LocalWrite))))
		ok(t, "Finalize with a registration left", p.Finalize())
		ok(t, "a second Finalize", p.Finalize())
	}},

	{"LaterCallsAreClosed", func(t *testing.T, p *pool) {
		freed, held := p.alloc(100, 0), p.alloc(100, 0)
		p.free(freed)
		mem := make([]byte, 100)
		r, err := p.Register(mem, mpool.LocalWrite)
		ok(t, "Register", optional(err))
		h, err := mpool.Share(p, held)
		ok(t, "Share", optional(err))
		want(t, "Finalize with a buffer held", p.Finalize(), mpool.ErrLeak)

		for _, size := range assortedSizes {
			want(t, "Alloc after Finalize", errOf(p.Alloc(size, 0)), mpool.ErrClosed)
		}
		want(t, "Realloc of the zero Buffer after Finalize", errOf(p.Realloc(mpool.Buffer{}, 100)), mpool.ErrClosed)
		p.wantRefused("a held buffer after Finalize", held, mpool.ErrClosed)
		p.wantRefused("a freed buffer after Finalize", freed, mpool.ErrClosed)
		for call, err := range map[string]error{
			"Register":     errOf(p.Register(mem, mpool.LocalWrite)),
			"Deregister":   p.Deregister(r),
			"StatsOf":      errOf(mpool.StatsOf(p)),
			"Trim":         mpool.Trim(p),
			"Lookup":       errOf(mpool.Lookup(p, held.Bytes())),
			"FreeSlice":    mpool.FreeSlice(p, held.Bytes()),
			"AllocZeroed":  errOf(mpool.AllocZeroed(p, 100, 0)),
			"AllocContext": errOf(mpool.AllocContext(t.Context(), p, 100, 0)),
			"Copy":         mpool.Copy(p, held.Bytes(), mem),
			"Import":       errOf(mpool.Import(p, h)),
		} {
			want(t, call+" after Finalize", err, mpool.ErrClosed, errors.ErrUnsupported)
		}
	}},

	{"LeaksAreReportedAndStayWritable", func(t *testing.T, p *pool) {
		var leaks []mpool.Buffer
		for _, size := range assortedSizes {
			leaks = append(leaks, p.filled(size, 0))
		}
		want(t, "Finalize with buffers held", p.Finalize(), mpool.ErrLeak)
		ok(t, "a second Finalize", p.Finalize())

		// A new pool would be given the leaks' addresses if they had been unmapped.
		runtime.GC()
		next := p.otherPool()
		b := next.filled(mib, 100)
		for i, leak := range leaks {
			ok(t, "a leaked buffer", p.checkWritable(leak, i))
		}
		p.intact("a later pool's buffer, after writes to leaks", b, 100)
		next.wantRefused("a finalized pool's buffer", leaks[0], mpool.ErrInvalid)
		next.free(b)
	}},

	{"LeaksTurnPrivate", func(t *testing.T, p *pool) {
		leaving := p.attach()
		ours := p.filled(1000, 1)
		leaks := []mpool.Buffer{leaving.receive(p.share(ours), 1000)}
		for _, size := range assortedSizes {
			leaks = append(leaks, leaving.filled(size, 0))
		}
		want(t, "Finalize with buffers held", leaving.Finalize(), mpool.ErrLeak)
		ok(t, "a leaked import", p.checkWritable(leaks[0], 2))
		p.intact("a block after a write to a leaked import of it", ours, 1)
		p.free(ours)
		p.wantLive(0, 0)

		all := p.filled(p.capacity(), 3)
		for _, leak := range leaks {
			ok(t, "a leaked buffer", p.checkWritable(leak, 4))
		}
		p.intact("the whole pool, after writes to a peer's leaks", all, 3)
		p.free(all)
	}},

	{"RacingCallsSucceedOrAreClosed", func(t *testing.T, p *pool) {
		ok(t, "Finalize", p.Finalize())
		for round := range rounds(50) {
			raceFinalize(t, p.otherPool(), round)
		}
	}},
}

func raceFinalize(t *testing.T, p *pool, round int) {
	const users, finalizers = 4, 2
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	var warm sync.WaitGroup
	warm.Add(users)
	together(t, users+finalizers, func(worker int) error {
		if worker >= users {
			warm.Wait()
			if err := p.Finalize(); !errors.Is(err, mpool.ErrLeak) {
				return err
			}
			return nil
		}
		ready := sync.OnceFunc(warm.Done)
		defer ready()
		for i := 0; ctx.Err() == nil; i++ {
			size := assortedSizes[(worker+round+i)%(len(assortedSizes)-1)]
			var err error
			if worker%2 == 0 {
				err = useEverything(ctx, p, size)
			} else {
				err = useFastPath(p, size)
			}
			if errors.Is(err, mpool.ErrClosed) {
				return nil
			} else if err != nil {
				return fmt.Errorf("a call that raced Finalize in round %d: %w", round, err)
			}
			if i >= round%3 {
				ready()
			}
			runtime.Gosched()
		}
		return errors.New("calls still succeed long after Finalize")
	})
}

// useFastPath spends nearly all its time in Alloc and Free. Like useEverything,
// it writes to a buffer that Free refused, which is a leak and must not fault.
func useFastPath(p *pool, size int) error {
	for range 20 {
		b, err := p.Alloc(size, 0)
		if err != nil {
			return err
		}
		p.fill(b.Bytes()[size-1:], 0)
		if err := p.Free(b); err != nil {
			p.fill(b.Bytes()[:1], 0)
			return err
		}
	}
	return nil
}

// useEverything takes one buffer through each call, up to the first error. It
// does not read what it wrote: a write may be lost as its page turns private.
func useEverything(ctx context.Context, p *pool, size int) error {
	b, err := mpool.AllocContext(ctx, p, size, 0)
	if errors.Is(err, errors.ErrUnsupported) {
		b, err = p.Alloc(size, 0)
	}
	if err != nil {
		return err
	}
	replace := func(next mpool.Buffer, err error) error {
		if err == nil {
			b = next
		}
		return err
	}
	for _, call := range []func() error{
		func() error { return replace(p.Realloc(b, 2*size)) },
		func() error { return errOf(mpool.Lookup(p, b.Bytes())) },
		func() error { return errOf(mpool.Locate(p, b)) },
		func() error { return errOf(mpool.StatsOf(p)) },
		func() error { return mpool.Trim(p) },
		func() error {
			r, err := p.Register(b.Bytes()[:1], mpool.LocalWrite)
			if err != nil {
				return err
			}
			return p.Deregister(r)
		},
		func() error {
			h, err := mpool.Share(p, b)
			if err != nil {
				return err
			}
			view, err := mpool.Import(p, h)
			if err != nil {
				return err
			}
			p.fill(view.Bytes(), 0)
			return p.Free(view)
		},
		func() error {
			h, err := mpool.Transfer(p, b)
			if err != nil {
				return err
			}
			b = mpool.Buffer{}
			return replace(mpool.Import(p, h))
		},
		func() error { return replace(mpool.Buffer{}, p.Free(b)) },
	} {
		err := optional(call())
		p.fill(b.Bytes(), 0)
		if err != nil {
			return err
		}
	}
	return nil
}
