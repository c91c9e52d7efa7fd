package bench

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

// A scaleCase differs from the first in one respect.
type scaleCase struct {
	name              string
	live, size, peers int // multiples of the first case's; live is 0 for 95% full
}

// BenchmarkScale shows what grows with the load. Compare each case with case=base:
// 10,000 live blocks in a pool of 256 MiB that has one peer.
//
// op=churn frees a random block, allocates one that is log-uniform from 16 B to
// 512 B and touches it. Every block is allocated, as many operations warm up,
// then 0.4 s are timed. sync.Pool's cases show what the cache misses of more live
// blocks cost by themselves. For case=full95 the pool is filled until it refuses,
// a random twentieth is freed, and all the rest churn; its blocks are about as many
// as those of case=live100x. refused-% is the share of operations that found no room.
// The other peers of case=peers64 are idle, and are in this process, but each has a
// slot and a lock like any peer's.
//
// op=refuse fills the pool with 64 KiB blocks, and times asking for one more.
func BenchmarkScale(b *testing.B) {
	base, larger, crowded := scaleCase{"base", 1, 1, 1}, scaleCase{"size10x", 1, 10, 1}, scaleCase{"peers64", 1, 1, 64}
	byLive := []scaleCase{base, {"live10x", 10, 1, 1}, {"live100x", 100, 1, 1}}
	private := append(byLive[:3:3], scaleCase{"full95", 0, 1, 1}, larger)
	run := func(op, pool string, measure func(scaleCase, *testing.B, string) figures, cases ...scaleCase) {
		for _, c := range cases {
			runTrial(b, fmt.Sprintf("op=%s/pool=%s/case=%s", op, pool, c.name), func(b *testing.B) figures { return measure(c, b, pool) })
		}
	}
	run("churn", "syncpool", scaleCase.churn, byLive...)
	run("churn", "anon", scaleCase.churn, private...)
	run("churn", "sm", scaleCase.churn, append(private, crowded)...)
	run("refuse", "anon", scaleCase.refuse, base, larger)
	run("refuse", "sm", scaleCase.refuse, base, larger, crowded)
}

func (c scaleCase) bytes() int { return c.size * scaledDown(256<<20) }

func (c scaleCase) open(b *testing.B, component string, count int) *poolSlots {
	pool := trialPool(b, component, c.bytes())
	for range c.peers - 1 {
		trialPool(b, component, c.bytes())
	}
	return newPoolSlots(b, pool, count)
}

// timeBatches repeats a batch of n operations, and returns the nanoseconds of one.
func timeBatches(length time.Duration, n int, batch func(n int)) (ns float64, operations int) {
	began := time.Now()
	for operations == 0 || time.Since(began) < length {
		batch(n)
		operations += n
	}
	return float64(time.Since(began)) / float64(operations), operations
}

func (c scaleCase) churn(b *testing.B, component string) figures {
	random := rand.New(rand.NewPCG(1, 2))
	var sizes [1 << 12]int16
	for i := range sizes {
		sizes[i] = int16(sizeBetween(random, 16, 512))
	}
	count := c.live * scaledDown(liveBlocks)
	var table slots
	switch {
	case component == "syncpool":
		table = newGoSlots(new(syncPool), count)
	case c.live > 0:
		table = c.open(b, component, count)
	default:
		full := c.open(b, component, 0)
		for {
			block, err := full.pool.Alloc(int(sizes[random.IntN(len(sizes))]), 0)
			if refused(b, err) {
				break
			}
			touch(block.Bytes())
			full.blocks = append(full.blocks, block)
		}
		blocks := full.blocks
		random.Shuffle(len(blocks), func(i, j int) { blocks[i], blocks[j] = blocks[j], blocks[i] })
		table, count = full, len(blocks)*95/100
		full.blocks = blocks[:count]
		freeBlocks(b, full.pool, blocks[count:])
	}

	refusals, state := 0, uint64(1)
	replace := func(slot int) {
		must(b, table.vacate(slot))
		if mem, err := table.occupy(slot, int(sizes[state>>20%uint64(len(sizes))])); refused(b, err) {
			refusals++
		} else {
			touch(mem)
		}
	}
	next := func() uint64 {
		state = state*6364136223846793005 + 1442695040888963407
		return state >> 32
	}
	batch := func(n int) {
		for range n {
			replace(int(next() * uint64(count) >> 32))
		}
	}
	for slot := range count {
		next()
		replace(slot)
	}
	batch(count)
	refusals = 0
	ns, operations := timeBatches(scaledDown(400*time.Millisecond), 1024, batch)
	return figures{"ns/op": ns, "blocks": float64(count), "refused-%": 100 * float64(refusals) / float64(operations)}
}

func (c scaleCase) refuse(b *testing.B, component string) figures {
	const size = 64 << 10
	table := c.open(b, component, c.bytes()/size)
	for slot := range table.blocks {
		if _, err := table.occupy(slot, size); refused(b, err) {
			break
		}
	}
	ns, _ := timeBatches(scaledDown(200*time.Millisecond), 16, func(n int) {
		for range n {
			if _, err := table.pool.Alloc(size, 0); !refused(b, err) {
				b.Fatal("a full pool granted a block")
			}
		}
	})
	return figures{"ns/op": ns}
}
