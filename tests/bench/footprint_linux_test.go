package bench

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
)

var mimallocFootprint = program{
	source:   "mimalloc_footprint.c",
	pkg:      "libmimalloc-dev",
	header:   "mimalloc.h",
	compiler: "gcc",
	flags:    []string{"-lmimalloc"},
}

// BenchmarkFootprint measures memory, each case in a fresh process.
//
// work=shift keeps 256 MiB live through three phases of 3 s, whose sizes are
// uniform within a half of 256 B, of 1 MiB and of 256 B again. A step draws a
// size, frees random blocks until it fits, allocates it and writes to every page.
// Both allocators have their default configuration and the same random numbers,
// but the faster takes more steps. Nothing trims or collects. The figures are the
// growth of the resident size over the live bytes: small/live, large/live and
// back/live as each phase ends, and peak/live from the kernel's high-water mark.
// They include all metadata, but not the benchmark's own table of blocks.
//
// work=empty opens a private pool, allocates 64 bytes and writes to them. It
// reports the pool's count of data pages as committed-B, and the growth of the
// process's anonymous memory, metadata included, as resident-B, and of its address
// space as mapped-B.
//
// work=idle does that to 200 pools and frees the buffers. It reports the Go heap for
// each as heap-B, and as dropped-heap-B once nothing refers to them.
//
// work=small fills a pool of 256 MiB with blocks of 64 B, and reports the growth of the
// resident size over the data and metadata that Stats counts, as resident/counted.
//
// work=trim writes to 256 MiB of blocks, log-uniform from 64 B to 1 MiB, frees
// them in random order and calls Trim. data-left-% is what remains of the peak's
// data pages by the pool's count. resident-left-% is the same by the kernel's
// count for the process, with metadata. Pool sm commits its 384 MiB when it is
// created, as is the default, and sm-demand as it allocates.
//
// work=zeroed takes 256 MiB from a new pool with AllocZeroed, as one buffer or as
// buffers of 4 KiB, and touches none. resident-B is the growth of the process's resident
// memory since Open, metadata included, and resident-% is that as a share of the buffers.
func BenchmarkFootprint(b *testing.B) {
	live, phase := scaledDown(256<<20), scaledDown(3*time.Second)
	mimalloc := mimallocFootprint.builder(b)
	runTrial(b, "work=shift/pool=mimalloc", func(b *testing.B) figures {
		cmd := exec.CommandContext(b.Context(), mimalloc(b).path, strconv.Itoa(live), strconv.FormatInt(phase.Milliseconds(), 10))
		var stderr strings.Builder
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		var results figures
		if err != nil || json.Unmarshal(out, &results) != nil {
			b.Fatalf("%s printed %q (error: %v)\n%s", mimallocFootprint.source, out, err, &stderr)
		}
		return results
	})
	runFreshTrial(b, "work=shift/pool=anon", func(b *testing.B) figures { return shiftSizes(b, live, phase) })
	runFreshTrial(b, "work=empty/pool=anon", emptyFootprint)
	runFreshTrial(b, "work=idle/pool=anon", idleFootprint)
	runFreshTrial(b, "work=small/pool=anon", func(b *testing.B) figures { return smallFootprint(b, live) })
	for _, name := range []string{"anon", "sm", "sm-demand"} {
		runFreshTrial(b, "work=trim/pool="+name, func(b *testing.B) figures { return trimFootprint(b, name, live) })
	}
	for _, name := range []string{"anon", "sm"} {
		runFreshTrial(b, "work=zeroed/buffers=one/pool="+name, func(b *testing.B) figures { return zeroedFootprint(b, name, live, live) })
		runFreshTrial(b, "work=zeroed/buffers=4KiB/pool="+name, func(b *testing.B) figures { return zeroedFootprint(b, name, live, 4<<10) })
	}
}

// residentTable returns an empty table whose pages are resident already.
func residentTable(capacity int) []mpool.Buffer {
	table := make([]mpool.Buffer, capacity)
	debug.FreeOSMemory()
	clear(table)
	return table[:0]
}

func writeEveryPage(mem []byte) {
	for i, page := 0, os.Getpagesize(); i < len(mem); i += page {
		mem[i] = 1
	}
	mem[len(mem)-1] = 1
}

// shiftSizes is the twin of peers/mimalloc_footprint.c.
func shiftSizes(b *testing.B, target int, length time.Duration) figures {
	state := uint64(1)
	below := func(n int) int {
		state = state*6364136223846793005 + 1442695040888963407
		return int(state >> 32 * uint64(n) >> 32)
	}
	blocks, live := residentTable(target/128), 0
	before := statusBytes(b, "VmRSS")
	pool := trialPool(b, "anon", 0)
	results := figures{}
	for _, phase := range []struct {
		name string
		mean int
	}{{"small", 256}, {"large", 1 << 20}, {"back", 256}} {
		for began := time.Now(); time.Since(began) < length || live < target/2; {
			for range 64 {
				size := phase.mean/2 + below(phase.mean)
				for live+size > target {
					victim, last := below(len(blocks)), len(blocks)-1
					live -= len(blocks[victim].Bytes())
					must(b, pool.Free(blocks[victim]))
					blocks[victim], blocks = blocks[last], blocks[:last]
				}
				block, err := pool.Alloc(size, 0)
				must(b, err)
				writeEveryPage(block.Bytes())
				blocks, live = append(blocks, block), live+size
			}
		}
		results[phase.name+"/live"] = (statusBytes(b, "VmRSS") - before) / float64(live)
	}
	results["peak/live"] = (statusBytes(b, "VmHWM") - before) / float64(target)
	freeBlocks(b, pool, blocks)
	return results
}

func freeBlocks(b *testing.B, pool mpool.Mpool, blocks []mpool.Buffer) {
	for _, block := range blocks {
		must(b, pool.Free(block))
	}
}

func committedBytes(b *testing.B, pool mpool.Mpool) float64 {
	stats, err := mpool.StatsOf(pool)
	must(b, err)
	return float64(stats.CommittedBytes)
}

func emptyFootprint(b *testing.B) figures {
	debug.FreeOSMemory() // or the pool's Go memory could hide in pages that are resident
	before, mapped := statusBytes(b, "RssAnon"), statusBytes(b, "VmSize")
	pool := trialPool(b, "anon", 0)
	block, err := pool.Alloc(64, 0)
	must(b, err)
	touch(block.Bytes())
	results := figures{"resident-B": statusBytes(b, "RssAnon") - before, "mapped-B": statusBytes(b, "VmSize") - mapped}
	results["committed-B"] = committedBytes(b, pool)
	must(b, pool.Free(block))
	return results
}

func idleFootprint(b *testing.B) figures {
	const count = 200
	goHeap := func() float64 {
		for range 5 { // a cleanup keeps its argument for a cycle
			runtime.GC()
			time.Sleep(10 * time.Millisecond)
		}
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	pools, before := make([]mpool.Mpool, count), goHeap()
	for i := range pools {
		var err error
		pools[i], err = anon.Open(anon.Options{})
		must(b, err)
		freeBlocks(b, pools[i], allocBlocks(b, pools[i], 1, 64))
	}
	results := figures{"heap-B": (goHeap() - before) / count}
	clear(pools)
	results["dropped-heap-B"] = max(goHeap()-before, 0) / count
	runtime.KeepAlive(pools)
	return results
}

func smallFootprint(b *testing.B, size int) figures {
	blocks := residentTable(size / 64)
	before := statusBytes(b, "RssAnon")
	pool := trialPool(b, "anon", size)
	for range size / 64 {
		block, err := pool.Alloc(64, 0)
		must(b, err)
		touch(block.Bytes())
		blocks = append(blocks, block)
	}
	defer freeBlocks(b, pool, blocks)
	stats, err := mpool.StatsOf(pool)
	must(b, err)
	return figures{"resident/counted": (statusBytes(b, "RssAnon") - before) / float64(stats.CommittedBytes+stats.MetadataBytes)}
}

// sizeBetween draws a size that is log-uniform from least to most.
func sizeBetween(random *rand.Rand, least, most float64) int {
	return int(least * math.Pow(most/least, random.Float64()))
}

func residentBytes(b *testing.B) float64 {
	return statusBytes(b, "RssAnon") + statusBytes(b, "RssShmem")
}

func zeroedFootprint(b *testing.B, name string, total, size int) figures {
	pool := trialPool(b, name, total)
	blocks := residentTable(total / size)
	before := residentBytes(b)
	for range total / size {
		block, err := mpool.AllocZeroed(pool, size, 0)
		must(b, err)
		blocks = append(blocks, block)
	}
	growth := residentBytes(b) - before
	freeBlocks(b, pool, blocks)
	return figures{"resident-B": growth, "resident-%": 100 * growth / float64(total)}
}

func trimFootprint(b *testing.B, name string, target int) figures {
	random := rand.New(rand.NewPCG(1, 2))
	blocks := residentTable(target >> 14)
	before := residentBytes(b)
	var pool mpool.Mpool
	if name == "anon" {
		pool = trialPool(b, name, 0)
	} else {
		options := trialSegment(target + max(target/2, 32<<20))
		options.OnDemand = name == "sm-demand"
		pool = joinSegment(b, options)
	}
	for live := 0; live < target; {
		block, err := pool.Alloc(sizeBetween(random, 64, 1<<20), 0)
		must(b, err)
		writeEveryPage(block.Bytes())
		blocks, live = append(blocks, block), live+len(block.Bytes())
	}
	peakData, peakResident := committedBytes(b, pool), residentBytes(b)-before
	random.Shuffle(len(blocks), func(i, j int) { blocks[i], blocks[j] = blocks[j], blocks[i] })
	freeBlocks(b, pool, blocks)
	must(b, mpool.Trim(pool))
	return figures{
		"data-left-%":     100 * committedBytes(b, pool) / peakData,
		"resident-left-%": 100 * (residentBytes(b) - before) / peakResident,
	}
}
