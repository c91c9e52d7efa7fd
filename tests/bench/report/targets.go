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
	theirs     series   // zero if ours is a ratio already
	most       float64  // 0 for a row that only informs
	noAllocs   bool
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
			}
		}
	}
	const smallest = "AllocFree/size=64/goroutines=1/pool="

	eachCycle(func(work, prefix string) {
		add(work, "sync.Pool", 1, prefix, both, "syncpool")
		all[len(all)-1].noAllocs = true
	})
	add("floor: two compare-and-swaps alone", "sync.Pool", 0, smallest, []string{"floor"}, "syncpool")
	eachCycle(func(work, prefix string) { add(work, "cgo malloc", 1.0/5, prefix, both, "malloc") })
	eachCycle(func(work, prefix string) { add(work, "MPI_Alloc_mem", 1.0/4, prefix, both, "mpi") })
	add("mixed-size churn", "mimalloc", 1.5, "Churn/pool=", both, "mimalloc")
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
	for _, size := range []int{64, 1 << 20, 64 << 20} {
		add("round trip, "+byteSize(float64(size)), "iceoryx", 0.5, fmt.Sprintf("RoundTrip/size=%d/pool=", size), sm, "iceoryx")
	}
	add("round trip, 64 MiB", "ours at 64 B", 1.5, "RoundTrip/size=", []string{"67108864/pool=sm"}, "64/pool=sm")
	for _, c := range [][2]string{{"size10x", "10 times the pool"}, {"peers64", "64 peers"}} {
		add("churn with "+c[1], "ours without", 1.5, "Scale/op=churn/pool=sm/case=", []string{c[0]}, "base")
		add("refusal with "+c[1], "ours without", 1.5, "Scale/op=refuse/pool=sm/case=", []string{c[0]}, "base")
	}
	for _, threads := range []int{1, 2} {
		for _, regions := range []int{1, 1000, 100_000} {
			add(fmt.Sprintf("cache hit, %s, %s", count(regions, "region", "regions"), count(threads, "thread", "threads")), "UCX", 1,
				fmt.Sprintf("RegisterHit/regions=%d/threads=%d/cache=", regions, threads), []string{"mcapool"}, "ucx")
		}
	}
	add("plugin pool, alloc + free, 64 B", "anon", 1.2, smallest, []string{"plugin"}, "anon")
	add("plugin pool, churn", "anon", 1.2, "Churn/pool=", []string{"plugin"}, "anon")
	for _, size := range []int{64, 1 << 10, 8 << 10} {
		name := fmt.Sprint("Recover/size=", size)
		all = append(all, target{
			work: "recovering 100000 blocks of " + byteSize(float64(size)), peer: "allocating them", most: 5,
			ours: []series{{name, "recover-ns/op"}}, theirs: series{name, "alloc-ns/op"},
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
	return append(all, target{
		work: "resident memory after shifting sizes", peer: "the live bytes", most: 1.3,
		ours: []series{{"Footprint/work=shift/pool=anon", "back/live"}},
	}, target{
		work: "resident memory after the phase of large blocks", peer: "the live bytes",
		ours: []series{{"Footprint/work=shift/pool=anon", "large/live"}},
	}, target{
		work: "resident memory at its peak meanwhile", peer: "the live bytes",
		ours: []series{{"Footprint/work=shift/pool=anon", "peak/live"}},
	})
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
		result.ratios = ours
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
