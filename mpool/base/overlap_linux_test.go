package base_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

const overlapCalls = 100

// overlaps are ways to take the i-th range of 1 MiB.
var overlaps = map[string]func(i int) (from, size int){
	"rising":    func(i int) (int, int) { return i * 8128, 8192 },
	"falling":   func(i int) (int, int) { return (overlapCalls - i) * 8128, 8192 },
	"sliding":   func(i int) (int, int) { return i * 4096, 64 << 10 },
	"growing":   func(i int) (int, int) { return 0, (i + 1) * 8192 },
	"shrinking": func(i int) (int, int) { return i * 4096, (overlapCalls - i) * 8192 },
	"bridging":  func(i int) (int, int) { return (i%50*2 + i/50) * 8128, 8192 },
	"small after large": func(i int) (int, int) {
		if i == 0 {
			return 0, 512 << 10
		}
		return 508<<10 + i*4000, 4096
	},
	"random": func(i int) (int, int) {
		random := rand.New(rand.NewPCG(uint64(i), 0))
		return random.IntN(512 << 10), 4096 << random.IntN(6)
	},
}

func TestHeldPinsAreNoLargerThanWhatWasAsked(t *testing.T) {
	for name, pattern := range overlaps {
		for _, declared := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/declared=%v", name, declared), func(t *testing.T) {
				c := newCached(t, base.Options{})
				mem, asked := c.mem, 0
				if !declared {
					mem = make([]byte, len(mem))
				}
				for i := range overlapCalls {
					from, size := pattern(i)
					must(c.Register(mem[from:][:size], local))
					asked += size
				}
				if c.bytes > asked {
					t.Errorf("%d bytes are pinned for %d", c.bytes, asked)
				}
				issued := c.issued
				for i := range overlapCalls {
					from, size := pattern(i)
					c.use(mem[from:][:size], local)
				}
				if c.issued != issued {
					t.Errorf("the same ranges took %d more pins", c.issued-issued)
				}
			})
		}
	}
}

func TestIdlePinsMergeWithinAFactorOfTheRequestAndThenHit(t *testing.T) {
	for name, pattern := range overlaps {
		t.Run(name, func(t *testing.T) {
			c := newCached(t, base.Options{})
			lowest, highest := len(c.mem), 0
			for round := range 2 {
				for i := range overlapCalls {
					from, size := pattern(i)
					lowest, highest = min(lowest, from), max(highest, from+size)
					issued := c.issued
					g, _ := c.grant(c.use(c.mem[from:][:size], local))
					if c.issued != issued && (round > 0 || g.size > 4*size) {
						t.Fatalf("round %d: %d bytes at %d got a new pin of %d", round, size, from, g.size)
					}
				}
			}
			if c.bytes > 2*(highest-lowest) {
				t.Errorf("%d bytes are pinned for a range of %d", c.bytes, highest-lowest)
			}
		})
	}
}

func TestAWindowThatSlidesOverGoMemoryLeavesNothingPinnedBehind(t *testing.T) {
	c, mem := newCached(t, base.Options{}), make([]byte, 1<<20)
	previous := must(c.Register(mem[:8192], local))
	for i := 1; i < overlapCalls; i++ {
		next := must(c.Register(mem[i*8128:][:8192], local))
		want(t, c.Deregister(previous), nil)
		previous = next
	}
	if c.bytes != 8192 {
		t.Errorf("%d bytes are pinned for 8192", c.bytes)
	}
}

func TestAWritablePinReplacesReadOnlyOnesButNotTheReverse(t *testing.T) {
	c := newCached(t, base.Options{})
	readOnly, writable := c.use(c.mem[100:200], 0), c.use(c.mem[:300], local)
	if g, _ := c.grant(c.use(c.mem[:1000], 0)); g.access&mpool.LocalWrite != 0 || c.alive(readOnly) || !c.alive(writable) {
		t.Fatalf("the keys are %v", c.keys)
	}
}
