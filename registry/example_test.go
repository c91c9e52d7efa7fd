package registry_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/mpool"
	_ "github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/registry"
)

func ExampleOpen() {
	cfg, err := config.Load(config.Set("pools.frames.components", "anon"), config.Set("pools.frames.size", "4MiB"))
	if err != nil {
		log.Fatal(err)
	}
	pool, err := registry.Open(cfg, "frames")
	if err != nil {
		log.Fatal(err)
	}
	stats, err := mpool.StatsOf(pool)
	if err := errors.Join(err, pool.Finalize()); err != nil {
		log.Fatal(err)
	}
	fmt.Println(stats.CapacityBytes)
	// Output: 4194304
}

func ExampleDescribe() {
	cfg, err := config.Load(config.Set("mpool.components", "anon"), config.Set("mpool.size", "4MiB"))
	if err != nil {
		log.Fatal(err)
	}
	d, err := registry.Describe(cfg, "")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("selected:", d.Selected)
	for _, s := range d.Components[0].Settings {
		fmt.Printf("%s = %s (%v)\n", s.Name, s.Value, s.Origin)
	}
	// Output:
	// selected: anon
	// anon.priority = 100 (default)
	// anon.size = 4MiB (Set mpool.size)
	// anon.release_after = 1s (default)
}

func ExampleRegister() {
	// A component's package does this in its init function.
	registry.Register(registry.Component{
		Name:   "plain",
		Help:   "ordinary pages",
		Params: []config.Param{{Name: "plain.size", Type: config.Size, PoolSize: true, Default: "1MiB", Help: "the most that the pool holds"}},
		Open: func(v config.Values, options base.Options) (mpool.Mpool, error) {
			return base.New(base.Anonymous(), base.Spec{Size: v.Size("plain.size"), SizeParameter: "plain.size"}, options)
		},
	})

	cfg, err := config.Load(config.Set("mpool", "plain"))
	if err != nil {
		log.Fatal(err)
	}
	pool, err := registry.Open(cfg, "")
	if err != nil {
		log.Fatal(err)
	}
	_, err = pool.Alloc(2<<20, 0)
	fmt.Println(errors.Is(err, mpool.ErrTooLarge), pool.Finalize())
	// Output: true <nil>
}

func ExampleOpen_misspeltKey() {
	cfg, err := config.Load(config.Set("mpool_alocator", "direct"))
	if err != nil {
		log.Fatal(err)
	}
	_, err = registry.Open(cfg, "")
	fmt.Println(err)
	// Output: mpool: invalid argument: Set mpool_alocator: unknown parameter mpool_alocator; did you mean allocator?
}
