package mpool_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
)

// must stands in for a program's error handling.
func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	pool := must(anon.Open(anon.Options{}))

	b := must(pool.Alloc(5, 0))
	copy(b.Bytes(), "hello")
	b = must(pool.Realloc(b, 12))
	copy(b.Bytes()[5:], ", world")
	fmt.Printf("%s\n", b.Bytes())

	check(pool.Free(b))
	fmt.Println("a second Free is stale:", errors.Is(pool.Free(b), mpool.ErrStale))
	check(pool.Finalize())
	// Output:
	// hello, world
	// a second Free is stale: true
}

func ExampleAllocContext() {
	pool := must(anon.Open(anon.Options{Size: 1 << 20}))
	all := must(pool.Alloc(1<<20, 0))
	_, err := pool.Alloc(100, 0)
	fmt.Println("full:", errors.Is(err, mpool.ErrNoMemory))

	go func() { check(pool.Free(all)) }()
	b := must(mpool.AllocContext(context.Background(), pool, 100, 0))
	fmt.Println("got", len(b.Bytes()), "bytes")

	check(pool.Free(b))
	check(pool.Finalize())
	// Output:
	// full: true
	// got 100 bytes
}

func ExampleLookup() {
	pool := must(anon.Open(anon.Options{}))
	mem := must(pool.Alloc(4096, 0)).Bytes()

	// Share, Realloc and Locate need the Buffer, and a library may show only a slice.
	b := must(mpool.Lookup(pool, mem[:10]))
	fmt.Println(len(b.Bytes()))

	check(pool.Free(b))
	check(pool.Finalize())
	// Output: 4096
}

func ExampleFreeSlice() {
	pool := must(anon.Open(anon.Options{}))
	mem := must(pool.Alloc(4096, 0)).Bytes()

	// A library hands the slice back, shortened to what it used.
	check(mpool.FreeSlice(pool, mem[:10]))

	fmt.Println(must(mpool.StatsOf(pool)).LiveBuffers)
	check(pool.Finalize())
	// Output: 0
}

func ExampleAllocZeroed() {
	pool := must(anon.Open(anon.Options{}))

	// Only the pages that are used take memory.
	table := must(mpool.AllocZeroed(pool, 64<<20, 0))
	table.Bytes()[1]++
	fmt.Printf("%v\n", table.Bytes()[:3])

	check(pool.Free(table))
	check(pool.Finalize())
	// Output: [0 1 0]
}

func ExampleStatsOf() {
	pool := must(anon.Open(anon.Options{Size: 1 << 20}))
	b := must(pool.Alloc(1000, 0))

	s := must(mpool.StatsOf(pool))
	fmt.Printf("%d buffer, %d of %d bytes\n", s.LiveBuffers, s.LiveBytes, s.CapacityBytes)

	check(pool.Free(b))
	check(pool.Finalize())
	// Output: 1 buffer, 1000 of 1048576 bytes
}

func ExampleParseHandle() {
	_, err := mpool.ParseHandle("mph01")
	fmt.Println(err)
	// Output: mpool: invalid argument: "mph01" is not a handle, which is "mph" and 58 hex digits: send all of its text
}
