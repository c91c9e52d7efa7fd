// Package mpooltest checks that a pool keeps the rules of package mpool.
//
//	func TestConformance(t *testing.T) {
//		mpooltest.Run(t, mpooltest.Config{
//			Open: func(t *testing.T, size int) mpool.Mpool {
//				p, err := mypool.Open(size)
//				if err != nil {
//					t.Fatal(err)
//				}
//				return p
//			},
//		})
//	}
//
// A check is skipped if the pool answers [errors.ErrUnsupported] to an ability
// that it needs, or if it needs a full pool and Stats reports no capacity.
// Run the suite with -race too. With -short it does fewer rounds.
//
// The checks of Finalize leak buffers on purpose, so some memory stays mapped
// until the test binary exits.
package mpooltest

import (
	"testing"

	"github.com/mcapool/mcapool/mpool"
)

// Config tells [Run] how to get pools. Run finalizes each pool that it is given.
type Config struct {
	// Open returns a new, empty pool that shares nothing with earlier ones. Size
	// is the capacity wanted: a multiple of 2 MiB, and small enough to pin under
	// the usual memlock limit. Open may raise it or set no limit at all. It must
	// leave room for 16 small buffers, which matters if each takes a huge page.
	Open func(t *testing.T, size int) mpool.Mpool

	// Attach returns another peer of p, which came from Open and has not been
	// finalized. It is nil for private pools.
	Attach func(t *testing.T, p mpool.Mpool) mpool.Mpool

	// Copy is how the suite reaches memory that the CPU cannot touch, and is nil for any other.
	// It is called as a base.Copier is, but also for leaked buffers after Finalize.
	Copy func(dst, src []byte) error
}

// A check is one rule, tested on a pool of its own.
type check struct {
	name string
	run  func(t *testing.T, p *pool)
}

// Run checks each rule in a subtest of t. It changes GOMAXPROCS for a moment, so
// t should not be parallel.
func Run(t *testing.T, c Config) {
	t.Helper()
	if c.Open == nil {
		t.Fatal("mpooltest: Config.Open is nil: set it to a function that opens the pool to test")
	}
	group := func(name string, checks []check) {
		t.Run(name, func(t *testing.T) {
			for _, ch := range checks {
				t.Run(ch.name, func(t *testing.T) { ch.run(t, open(t, c, poolSize)) })
			}
		})
	}
	group("Alloc", allocChecks)
	group("AllocZeroed", zeroedChecks)
	group("Free", freeChecks)
	group("FreeSlice", freeSliceChecks)
	group("Realloc", reallocChecks)
	group("Full", fullChecks)
	group("Abilities", abilityChecks)
	group("Register", registerChecks)
	group("Share", shareChecks)
	group("Finalize", finalizeChecks)
	group("Concurrent", concurrentChecks)
	group("Model", modelChecks)
}

// rounds scales a repeat count down under -short.
func rounds(n int) int {
	if testing.Short() {
		return max(n/5, 1)
	}
	return n
}
