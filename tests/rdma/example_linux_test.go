package rdma_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/registry"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A program can use a device where there is one, and plain memory elsewhere.
func Example() {
	cfg, err := config.Load(config.Set("mpool", "rdma,anon"))
	check(err)
	pool, err := registry.Open(cfg, "")
	check(err)
	b, err := pool.Alloc(4096, 0)
	check(err)
	if r, ok := b.Registration(); ok {
		log.Printf("post %d bytes at %#x with lkey %#x", r.Len(), r.Addr(), r.LKey())
	}
	fmt.Println(len(b.Bytes()), errors.Join(pool.Free(b), pool.Finalize()))
	// Output: 4096 <nil>
}

// The registration cache works the same with any registrar. Here that is mlock.
func Example_cache() {
	pool, err := registry.Open(nil, "")
	check(err)
	table := make([]byte, 32<<10)
	check(mpool.Cache(pool, table))
	for _, part := range [][]byte{table, table[:100], table[5000:]} {
		r, err := pool.Register(part, mpool.LocalWrite)
		check(err)
		check(pool.Deregister(r))
	}
	stats, err := mpool.StatsOf(pool)
	check(err)
	fmt.Println(stats.CacheMisses, "miss,", stats.CacheHits, "hits") // 1 miss, 2 hits
	check(mpool.Uncache(pool, table))
	check(pool.Finalize())
	// Output: 1 miss, 2 hits
}
