package registry_test

import (
	"fmt"
	"log"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/registry"
)

func ExampleOpen_misspeltKey() {
	cfg, err := config.Load(config.Set("mpool_alocator", "direct"))
	if err != nil {
		log.Fatal(err)
	}
	_, err = registry.Open(cfg, "")
	fmt.Println(err)
	// Output: mpool: invalid argument: Set mpool_alocator: unknown parameter mpool_alocator; did you mean allocator?
}
