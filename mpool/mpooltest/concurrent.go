package mpooltest

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mcapool/mcapool/mpool"
)

var concurrentChecks = []check{
	{"NoBlockIsGrantedTwice", func(t *testing.T, p *pool) {
		peers := p.peers()
		together(t, 6, func(worker int) error { return churn(peers[worker%len(peers)], worker, rounds(1000)) })
		p.wantAllRoom()
	}},

	{"EveryCallIsSafe", func(t *testing.T, p *pool) {
		peers := p.peers()
		together(t, 6, func(worker int) error {
			peer := peers[worker%len(peers)]
			if worker < 2 {
				return churn(peer, worker, rounds(1000))
			}
			for i := range rounds(50) {
				if err := useEverything(t.Context(), peer, assortedSizes[i%(len(assortedSizes)-1)]); err != nil {
					return err
				}
			}
			return nil
		})
		p.wantAllRoom()
	}},

	{"OneOfRacingFreesWins", func(t *testing.T, p *pool) {
		for i := range rounds(300) {
			b := p.alloc(assortedSizes[i%len(assortedSizes)], 0)
			wantOneWinner(t, "racing calls of Free and Realloc on one buffer", func(worker int) error {
				if worker != i%8 {
					return p.Free(b)
				}
				resized, err := p.Realloc(b, 2*len(b.Bytes()))
				if err != nil {
					return err
				}
				return p.Free(resized)
			})
		}
		p.wantAllRoom()
	}},

	{"OneOfRacingImportsWinsATransfer", func(t *testing.T, p *pool) {
		peers := []*pool{p, p.attach()}
		for range rounds(300) {
			h := p.transfer(p.alloc(100, 0))
			wantOneWinner(t, "racing imports of one transfer", func(worker int) error {
				peer := peers[worker%len(peers)]
				b, err := mpool.Import(peer, h)
				if err != nil {
					return err
				}
				return peer.Free(b)
			})
		}
		p.wantAllRoom()
	}},

	{"AnImportThatRacesTheLastFreeHoldsOrIsStale", func(t *testing.T, p *pool) {
		peers := []*pool{p, p.attach()}
		for range rounds(300) {
			b := p.filled(100, 1)
			h := p.share(b)
			together(t, 3, func(worker int) error {
				if worker == 1 {
					return errors.Join(p.Free(b), useFastPath(p, 100))
				}
				peer := peers[worker/2]
				for range 10 {
					view, err := mpool.Import(peer, h)
					if errors.Is(err, mpool.ErrStale) {
						break
					}
					if err := errors.Join(err, p.checkFill(view.Bytes(), 1), peer.Free(view)); err != nil {
						return fmt.Errorf("an import that raced the last Free: %w", err)
					}
				}
				return nil
			})
		}
		p.wantAllRoom()
	}},

	// This check guards plain Go variables by nothing but holding a block.
	// The race detector cannot see atomics in mapped memory, so it reports these
	// variables unless the pool tells it about the edge.
	{"FreeHappensBeforeTheNextAlloc", func(t *testing.T, p *pool) {
		const workers, size = 4, 100
		uses := map[uintptr]*int{}
		var first []mpool.Buffer
		for range 2 * workers {
			b := p.alloc(size, 0)
			first = append(first, b)
			uses[b.Addr()] = new(int)
		}
		p.free(first...)

		var counted [workers]int
		together(t, workers, func(worker int) error {
			for range rounds(500) {
				b, err := p.Alloc(size, 0)
				if err != nil {
					return err
				}
				if n := uses[b.Addr()]; n != nil {
					*n++
					counted[worker]++
				}
				if err := p.Free(b); err != nil {
					return err
				}
				runtime.Gosched()
			}
			return nil
		})
		got, total := 0, 0
		for _, n := range uses {
			got += *n
		}
		for _, n := range counted {
			total += n
		}
		if total == 0 {
			t.Skip("the pool reused no address")
		}
		if got != total {
			t.Errorf("counters guarded by holding a block add up to %d after %d increments", got, total)
		}
	}},

	{"GOMAXPROCSMayChange", func(t *testing.T, p *pool) {
		ok(t, "Finalize", p.Finalize())
		procs := runtime.GOMAXPROCS(1)
		defer runtime.GOMAXPROCS(procs)
		p = open(t, p.config, poolSize)
		for _, n := range []int{1, 4, max(procs, runtime.NumCPU()) + 8, 1} {
			const workers = 6
			together(t, workers+1, func(worker int) error {
				if worker == workers {
					runtime.GOMAXPROCS(n)
					return nil
				}
				return churn(p, worker, rounds(200))
			})
		}
		// Blocks that were cached for processors that are gone must still be found.
		p.wantAllRoom()
	}},
}

// together runs n goroutines from a common start, and ends the test if any fails.
func together(t *testing.T, n int, work func(worker int) error) {
	t.Helper()
	errs := make([]error, n)
	start := make(chan struct{})
	var wg sync.WaitGroup
	for worker := range n {
		wg.Go(func() {
			<-start
			errs[worker] = catchFault(func() error { return work(worker) })
		})
	}
	close(start)
	wg.Wait()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// churn keeps two filled buffers, and replaces the older n times.
func churn(p *pool, worker, n int) error {
	var held [2]mpool.Buffer
	for i := range n + len(held) {
		slot := i % len(held)
		seed := worker*len(held) + slot
		if err := errors.Join(p.checkFill(held[slot].Bytes(), seed), p.Free(held[slot])); err != nil {
			return fmt.Errorf("a buffer that one goroutine holds: %w", err)
		}
		if i >= n {
			continue
		}
		b, err := p.Alloc(assortedSizes[(worker+i/4)%(len(assortedSizes)-1)], 0)
		if err != nil {
			return fmt.Errorf("allocating in a pool with room: %w", err)
		}
		p.fill(b.Bytes(), seed)
		held[slot] = b
		if i%16 == 0 {
			runtime.Gosched()
		}
	}
	return nil
}

// wantOneWinner races goroutines, of which all but one must get ErrStale.
func wantOneWinner(t *testing.T, what string, try func(worker int) error) {
	t.Helper()
	var winners atomic.Int32
	together(t, 4, func(worker int) error {
		err := try(worker)
		if err == nil {
			winners.Add(1)
		} else if !errors.Is(err, mpool.ErrStale) {
			return fmt.Errorf("the loser among %s, which wants ErrStale: %w", what, err)
		}
		return nil
	})
	if n := winners.Load(); n != 1 {
		t.Fatalf("%d %s succeeded, want 1", n, what)
	}
}
