package store_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

func TestOneOfManyCallersLoads(t *testing.T) {
	s := newSegment(t, sm.Options{})
	peers := []peer{s.join(), s.join(), s.join()}
	var loads atomic.Int64
	var wg sync.WaitGroup
	for i := range 12 {
		wg.Go(func() {
			p := peers[i%len(peers)]
			for n := range 200 {
				name := strconv.Itoa(n)
				p.gets(name)(p.GetOrLoad(t.Context(), name, func() (mpool.Buffer, []byte, error) {
					loads.Add(1)
					return p.load(name)()
				}))
			}
		})
	}
	if wg.Wait(); loads.Load() != 200 {
		t.Errorf("200 names took %d loads", loads.Load())
	}
	peers[0].wantLive(200)
}

func TestAWaiterTakesOverFromALoadThatEndsBadly(t *testing.T) {
	for name, end := range map[string]func(peer) (mpool.Buffer, []byte, error){
		"error":       func(peer) (mpool.Buffer, []byte, error) { return mpool.Buffer{}, nil, io.EOF },
		"panic":       func(peer) (mpool.Buffer, []byte, error) { panic(io.EOF) },
		"long header": func(p peer) (mpool.Buffer, []byte, error) { return p.buffer("lost"), make([]byte, 257), nil },
		"Finalize":    func(p peer) (mpool.Buffer, []byte, error) { return mpool.Buffer{}, nil, p.pool.Finalize() },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSegment(t, sm.Options{})
			a, b := s.join(), s.join()
			var waiter sync.WaitGroup
			func() {
				defer func() { _ = recover() }()
				err := errOf(a.GetOrLoad(t.Context(), "k", func() (mpool.Buffer, []byte, error) {
					waiter.Go(func() { b.gets("second")(b.GetOrLoad(t.Context(), "k", b.load("second"))) })
					time.Sleep(5 * time.Millisecond)
					return end(a)
				}))
				if err == nil {
					t.Error("the first caller has no error")
				}
			}()
			waiter.Wait()
			b.wantLive(1)
		})
	}
}

func TestANameIsMissingDuringItsLoadAndAPutWins(t *testing.T) {
	s := newSegment(t, sm.Options{})
	a, b := s.join(), s.join()
	a.gets("put")(a.GetOrLoad(t.Context(), "k", func() (mpool.Buffer, []byte, error) {
		b.fails(errOf(b.Get("k")), fs.ErrNotExist)
		b.fails(b.Delete("k"), fs.ErrNotExist)
		if names := must(b.List("")); len(names) != 0 {
			t.Errorf("List gives %v", names)
		}
		b.fails(errOf(b.GetOrLoad(testenv.Soon(t), "k", b.load("never"))), context.DeadlineExceeded, "process "+strconv.Itoa(os.Getpid()), `"k"`)
		b.put("k", "put")
		return a.load("loaded")()
	}))
	a.wantLive(1)
}

func TestALoadThatAPutHasOvertakenIsNeverStored(t *testing.T) {
	a := newSegment(t, sm.Options{}).join()
	text := "outdated"
	a.gets("fresh")(a.GetOrLoad(t.Context(), "k", func() (mpool.Buffer, []byte, error) {
		load := a.load(text)
		if text == "outdated" {
			a.put("k", "newer")
			a.ok(a.Delete("k"))
			text = "fresh"
		}
		return load()
	}))
	a.wantLive(1)
}

func TestAWaiterIsWokenByTheLoadAndEndedByFinalize(t *testing.T) {
	s := newSegment(t, sm.Options{})
	a, b, c := s.join(), s.join(), s.join()
	synctest.Test(t, func(t *testing.T) {
		const loadTime = time.Hour + time.Millisecond
		began := time.Now()
		var wg sync.WaitGroup
		a.gets("x")(a.GetOrLoad(t.Context(), "k", func() (mpool.Buffer, []byte, error) {
			wg.Go(func() {
				if b.gets("x")(b.GetOrLoad(t.Context(), "k", b.load("never"))); time.Since(began) != loadTime {
					t.Errorf("the waiter had its buffer after %v", time.Since(began))
				}
			})
			wg.Go(func() {
				if err := errOf(c.GetOrLoad(t.Context(), "k", c.load("never"))); !errors.Is(err, mpool.ErrClosed) {
					t.Errorf("after Finalize, the waiter has %v", err)
				}
			})
			synctest.Wait()
			c.ok(c.pool.Finalize())
			time.Sleep(loadTime)
			return a.load("x")()
		}))
		wg.Wait()
	})
}

func TestAWaiterTakesOverWhileTheDeadLoadersRecoveryIsStopped(t *testing.T) {
	asChild(t, func(child peer) {
		child.ok(errOf(child.GetOrLoad(t.Context(), "k", func() (mpool.Buffer, []byte, error) {
			child.ok(syscall.Kill(os.Getpid(), syscall.SIGKILL))
			select {}
		})))
	})
	s := newSegment(t, sm.Options{})
	a, recoverer := s.join(), must(heap.AccessTo(s.join().pool, "names")).Peer
	inChild(t, a.pool)
	if !must(recoverer.Names(false)).Meta.Header.Slots[recoverer.Slot].SurelyAlive() {
		testenv.Missing(t, "the kernel has no robust futexes")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	a.ok(recoverer.RecoverInSteps(sync.OnceFunc(func() { a.gets("x")(a.GetOrLoad(ctx, "k", a.load("x"))) })))
	a.gets("x")(a.Get("k"))
	a.wantLive(1)
}

func TestAWaiterTakesOverFromALoaderThatIsNotAttached(t *testing.T) {
	a := newSegment(t, sm.Options{}).join()
	area := must(must(heap.AccessTo(a.pool, "names")).Peer.Names(true))
	i := must(area.Claim("k", nil, true))
	area.SetText(i, "k", nil, area.Slot+1)
	must(area.Insert(i, "k", func(e *format.NameEntry) bool { return e == nil }))
	a.gets("x")(a.GetOrLoad(t.Context(), "k", a.load("x")))
}
