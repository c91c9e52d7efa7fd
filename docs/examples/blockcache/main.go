// Blockcache reads a file through a block cache, on the pool that a config file selects.
// On a shared pool it starts with the blocks of its last run, however that ended.
//
//	blockcache [CONFIG]
package main

import (
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/mpool"
	_ "github.com/mcapool/mcapool/mpool/all"
	"github.com/mcapool/mcapool/registry"
)

func main() {
	path := "anon.yaml"
	if len(os.Args) > 1 {
		path = os.Args[1]
	}
	cfg, err := config.Load(config.File(path), config.Env())
	if err != nil {
		log.Fatal(err)
	}
	pool, err := registry.Open(cfg, "", registry.WithTrace(func(component string, err error) {
		if err != nil {
			log.Printf("passed over %s: %v", component, err)
			return
		}
		fmt.Println("component:", component)
	}))
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(run(pool), pool.Finalize()); err != nil {
		log.Fatal(err)
	}
}

func run(pool mpool.Mpool) error {
	stats, err := mpool.StatsOf(pool)
	if err != nil {
		return err
	}
	if stats.CapacityBytes == 0 {
		return errors.New("the pool has no limit, so the cache would never evict: set size")
	}
	fmt.Printf("capacity: %d KiB\n", stats.CapacityBytes>>10)

	file, err := os.CreateTemp("", "blockcache")
	if err != nil {
		return err
	}
	c := newCache(pool, file)
	if err = errors.Join(os.Remove(file.Name()), writeBlocks(file), c.restore(fileVersion)); err == nil {
		if len(c.blocks) > 0 {
			fmt.Printf("restored: %d blocks\n", len(c.blocks))
		}
		err = readConcurrently(c)
	}
	if err == nil {
		fmt.Printf("verified: %d reads\ncached: %d of %d blocks\n", readers*readsEach, len(c.blocks), fileBlocks)
	}
	return errors.Join(err, c.close(), file.Close())
}
