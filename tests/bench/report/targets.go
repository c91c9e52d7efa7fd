package main

import (
	"cmp"
	"fmt"
	"slices"
)

// A target bounds the ratio of our figure to a peer's.
type target struct {
	work, peer string
	ours       []series // the worst of these counts
	theirs     series   // zero if ours is measured against per
	per        float64
	most       float64 // 0 for a row that only informs
	noAllocs   bool
	variant    bool // of the target before it, in size or threads: the page has only the worst of those
}

func times(prefix string, names ...string) (all []series) {
	for _, name := range names {
		all = append(all, series{prefix + name, "ns/op"})
	}
	return all
}

func targets() (all []target) {
	add := func(work, peer string, most float64, prefix string, ours []string, theirs string) {
		all = append(all, target{work: work, peer: peer, most: most, ours: times(prefix, ours...), theirs: series{prefix + theirs, "ns/op"}})
	}
	both, sm := []string{"anon", "sm"}, []string{"sm"}
	eachCycle := func(f func(work, prefix string)) {
		for _, goroutines := range []int{1, 2} {
			for _, size := range []int{64, 4 << 10, 1 << 20} {
				f(fmt.Sprintf("alloc + free, %s, %s", byteSize(float64(size)), count(goroutines, "goroutine", "goroutines")),
					fmt.Sprintf("AllocFree/size=%d/goroutines=%d/pool=", size, goroutines))
				all[len(all)-1].variant = goroutines > 1 || size > 64
			}
		}
	}
	const smallest = "AllocFree/size=64/goroutines=1/pool="

	for pool, most := range []float64{1, 1.15} {
		eachCycle(func(work, prefix string) {
			add(both[pool]+": "+work, "sync.Pool", most, prefix, both[pool:][:1], "syncpool")
			all[len(all)-1].noAllocs = true
		})
	}
	add("floor: two compare-and-swaps alone", "sync.Pool", 0, smallest, []string{"floor"}, "syncpool")
	eachCycle(func(work, prefix string) { add(work, "mcache", 1, prefix, both, "mcache") })
	eachCycle(func(work, prefix string) { add(work, "cgo malloc", 1.0/5, prefix, both, "malloc") })
	eachCycle(func(work, prefix string) { add(work, "MPI_Alloc_mem", 1.0/4, prefix, both, "mpi") })
	for _, size := range []int{64, 4 << 10} {
		for _, pool := range both {
			add(pool+": alloc + FreeSlice, "+byteSize(float64(size)), "ours by Buffer", 1.5, fmt.Sprintf("AllocFreeSlice/size=%d/pool=%s/by=", size, pool), []string{"slice"}, "buffer")
			all[len(all)-1].variant = size > 64 || pool != both[0]
		}
	}
	add("mixed-size churn", "mimalloc", 1.15, "Churn/pool=", both, "mimalloc")
	add("mixed-size churn", "sync.Pool", 0, "Churn/pool=", both, "syncpool")
	add("mixed-size churn", "mcache", 0, "Churn/pool=", both, "mcache")
	add("mixed-size churn", "jemalloc", 1.5, "Churn/pool=", both, "jemalloc")
	for _, size := range []int{64, 4 << 10} {
		work, prefix := "free on another goroutine, "+byteSize(float64(size)), fmt.Sprintf("Handoff/size=%d/pool=", size)
		add(work, "sync.Pool", 1, prefix, both, "syncpool")
		add(work, "mimalloc", 1.5, prefix, both, "mimalloc")
	}
	for i, most := range []float64{1.0 / 8, 1.0 / 20} {
		work, prefix := "shared alloc + free, "+count(i+1, "process", "processes"), fmt.Sprintf("Shared/processes=%d/pool=", i+1)
		add(work, "Boost, default", most, prefix, sm, "boost-rbtree")
		add(work, "Boost, sequential fit", most, prefix, sm, "boost-seqfit")
	}
	queue := []string{"queue"}
	for _, by := range []struct {
		name, pool string
		most       float64
	}{{"queue", "queue", 0.4}, {"handle", "sm", 0.5}} {
		const prefix = "RoundTrip/subscribers=1/size="
		for _, size := range []int{64, 1 << 20, 64 << 20} {
			add(fmt.Sprintf("round trip by %s, %s", by.name, byteSize(float64(size))), "iceoryx", by.most, fmt.Sprint(prefix, size, "/pool="), []string{by.pool}, "iceoryx")
		}
		add("round trip by "+by.name+", 64 MiB", "ours at 64 B", 1.5, prefix, []string{"67108864/pool=" + by.pool}, "64/pool="+by.pool)
	}
	add("round trip, 1 MiB to 8 subscribers", "iceoryx", 1, "RoundTrip/subscribers=8/size=1048576/pool=", queue, "iceoryx")
	add("Send and Receive, 64 B", "Unix socket", 0.5, "Exchange/size=64/idle=0s/by=", queue, "socket")
	add("Send and Receive, 1 MiB", "Unix socket", 0.05, "Exchange/size=1048576/idle=0s/by=", queue, "socket")
	add("Send and Receive, 64 B, after 10 ms idle", "Unix socket", 1.2, "Exchange/size=64/idle=10ms/by=", queue, "socket")
	add("one-way stream, 64 B", "channel and sync.Pool", 1.5, "Stream/by=", queue, "channel")
	all[len(all)-1].noAllocs = true
	add("stream with 64 idle senders", "ours without", 1.5, "Stream/by=", []string{"idle64"}, "queue")
	add("stream at 10 times the depth", "ours without", 1.5, "Stream/by=", []string{"depth10x"}, "queue")
	for i, most := range []float64{1, 0.25} {
		work, prefix := "Get + Free among 100,000 names, "+count(i+1, "process", "processes"), fmt.Sprintf("Store/names=100000/processes=%d/pool=", i+1)
		add(work, "Boost's find, default", most, prefix, sm, "boost-tree")
		add(work, "Boost's find, hashed", most, prefix, sm, "boost-hash")
	}
	add("Get + Free among 100,000 names", "ours among 10,000", 2, "Store/names=", []string{"100000/processes=1/pool=sm"}, "10000/processes=1/pool=sm")
	for _, pool := range both {
		for _, goroutines := range []int{1, 2} {
			add(fmt.Sprintf("%s: alloc + free in a budget, %s", pool, count(goroutines, "goroutine", "goroutines")), "ours without", 1.5,
				fmt.Sprintf("Budget/pool=%s/goroutines=%d/in=", pool, goroutines), []string{"budget"}, "pool")
			all[len(all)-1].variant = goroutines > 1 || pool != both[0]
		}
	}
	for _, sizes := range []string{"same", "mixed"} {
		for _, figure := range [][2]string{{"time", "ns/body"}, {"resident memory", "resident-B"}} {
			prefix := "Body/sizes=" + sizes + "/pool="
			all = append(all, target{
				work: fmt.Sprintf("reading 7 MB bodies of %s sizes: %s", sizes, figure[0]), peer: "bytebufferpool", most: 1,
				ours: []series{{prefix + "anon", figure[1]}}, theirs: series{prefix + "bytebufferpool", figure[1]},
			})
		}
	}
	add("shared alloc + free from C", "Boost, default", 1.5, "FromC/pool=", sm, "boost-rbtree")
	for i, by := range []string{"multiprocessing", "shared_memory", "pyzmq"} {
		add("round trip in Python, 64 B", by, 1, "Python/size=64/by=", queue, by)
		add("round trip in Python, 1 MiB", by, []float64{1.0 / 10, 1.0 / 3, 1.0 / 3}[i], "Python/size=1048576/by=", queue, by)
	}
	for _, c := range [][2]string{{"size10x", "10 times the pool"}, {"peers64", "64 peers"}} {
		add("churn with "+c[1], "ours without", 1.5, "Scale/op=churn/pool=sm/case=", []string{c[0]}, "base")
		add("refusal with "+c[1], "ours without", 1.5, "Scale/op=refuse/pool=sm/case=", []string{c[0]}, "base")
	}
	for _, threads := range []int{1, 2} {
		for _, regions := range []int{1, 1000, 100_000} {
			add(fmt.Sprintf("cache hit, %s, %s", count(regions, "region", "regions"), count(threads, "thread", "threads")), "UCX", 1,
				fmt.Sprintf("RegisterHit/regions=%d/threads=%d/cache=", regions, threads), []string{"mcapool"}, "ucx")
			all[len(all)-1].variant = regions > 1
		}
	}
	add("plugin pool, alloc + free, 64 B", "anon", 1.2, smallest, []string{"plugin"}, "anon")
	add("plugin pool, churn", "anon", 1.2, "Churn/pool=", []string{"plugin"}, "anon")
	for _, size := range []int{64, 1 << 10, 8 << 10} {
		name := fmt.Sprint("Recover/size=", size)
		all = append(all, target{
			work: "recovering 100000 blocks of " + byteSize(float64(size)), peer: "allocating them", most: 5,
			ours: []series{{name, "recover-ns/op"}}, theirs: series{name, "alloc-ns/op"}, variant: size > 64,
		})
	}
	for _, c := range []struct {
		size int
		read string
		most float64
	}{{64, "ends", 0}, {1 << 20, "ends", 0}, {64 << 20, "ends", 1.0 / 100}, {64 << 20, "all", 0}} {
		add(fmt.Sprintf("delivery by handle, %s, reading %s", byteSize(float64(c.size)), c.read), "gRPC bytes", c.most,
			fmt.Sprintf("Deliver/size=%d/read=%s/by=", c.size, c.read), []string{"handle"}, "bytes")
	}
	for _, size := range []int{64, 4 << 10} {
		add("Arrow allocator, "+byteSize(float64(size)), "mallocator", 1.0/3, fmt.Sprintf("AllocateFree/size=%d/allocator=", size), both, "mallocator")
	}
	return append(all, figureTargets()...)
}

// figureTargets are those that one benchmark answers by itself.
func figureTargets() (all []target) {
	add := func(work, peer string, per, most float64, unit, prefix string, names ...string) {
		t := target{work: work, peer: peer, per: per, most: most}
		for _, name := range names {
			t.ours = append(t.ours, series{prefix + name, unit})
		}
		all = append(all, t)
	}
	add("filling a pool with 10 times the buffers", "ours without", 1, 15, "10n/n", "Fill/align=", "64/pool=anon", "4096/pool=anon", "131072/pool=anon", "2097152/pool=anon")
	const shift = "Footprint/work=shift/pool="
	add("resident memory after shifting sizes", "the live bytes", 1, 1.3, "back/live", shift, "anon")
	add("resident memory after the phase of large blocks", "the live bytes", 1, 0, "large/live", shift, "anon")
	add("resident memory at its peak meanwhile", "the live bytes", 1, 0, "peak/live", shift, "anon")
	add("resident memory of 256 MiB from AllocZeroed", "the buffers", 100, 0.01, "resident-%", "Footprint/work=zeroed/buffers=",
		"one/pool=anon", "4KiB/pool=anon", "one/pool=sm", "4KiB/pool=sm")
	add("10,000 waiters, in 1 or 256 peers", "one core", 100, 0.05, "idle-%core", "Waiting/case=crowd/pool=", "anon/peers=1", "sm/peers=1", "sm/peers=256")
	for _, during := range [][2]string{{"stats", "StatsOf"}, {"trim", "Trim"}} {
		add("the slowest Alloc during "+during[1], "1 ms", 1e6, 1, "worst-ns", "Stall/during="+during[0]+"/pool=", "anon", "sm")
	}
	return all
}

// A row is a target with its measurements. It has no ratios if a side was skipped.
type row struct {
	target
	ourMedian, theirMedian float64
	ratios                 []float64
	allocates              bool
}

func (t target) judge(r results) row {
	result := row{target: t}
	if slices.ContainsFunc(t.ours, func(s series) bool { return r.values[s] == nil }) {
		return result
	}
	byMedian := func(a, b series) int { return cmp.Compare(median(r.values[a]), median(r.values[b])) }
	ours := r.values[slices.MaxFunc(t.ours, byMedian)]
	if t.theirs == (series{}) {
		for _, figure := range ours {
			result.ratios = append(result.ratios, figure/t.per)
		}
		return result
	}
	theirs := r.values[t.theirs]
	if theirs == nil {
		return result
	}
	result.ourMedian, result.theirMedian = median(ours), median(theirs)
	for round := range min(len(ours), len(theirs)) {
		result.ratios = append(result.ratios, ours[round]/theirs[round])
	}
	for _, s := range t.ours {
		if t.noAllocs && slices.ContainsFunc(r.values[series{s.name, "allocs/op"}], func(n float64) bool { return n > 0 }) {
			result.allocates = true
		}
	}
	return result
}

// worstVariants keeps one row of those that are variants of each other.
func worstVariants(rows []row) (kept []row) {
	for _, r := range rows {
		switch last := len(kept) - 1; {
		case !r.variant:
			kept = append(kept, r)
		case r.ratios == nil || kept[last].allocates:
		case kept[last].ratios == nil || r.allocates || median(r.ratios) > median(kept[last].ratios):
			kept[last] = r
		}
	}
	return kept
}

const (
	met    = "met"
	missed = "**missed**"
)

func (r row) verdict() string {
	switch {
	case r.ratios == nil:
		return "not measured"
	case r.most == 0:
		return ""
	case median(r.ratios) > r.most || r.allocates:
		return missed
	}
	return met
}
