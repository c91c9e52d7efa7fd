// Component lists the parameters of a third party's component, and then uses it.
package main

import (
	"errors"
	"fmt"
	"log"

	"github.com/mcapool/mcapool/config"
	_ "github.com/mcapool/mcapool/docs/examples/component/nodump"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/registry"
)

func main() {
	cfg, err := config.Load(config.File("pools.yaml"), config.Env())
	if err != nil {
		log.Fatal(err)
	}
	if err := describe(cfg); err != nil {
		log.Fatal(err)
	}
	pool, err := registry.Open(cfg, "")
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(keepSecret(pool), pool.Finalize()); err != nil {
		log.Fatal(err)
	}
}

func describe(cfg *config.Config) error {
	description, err := registry.Describe(cfg, "")
	if err != nil {
		return err
	}
	for _, component := range description.Components {
		for _, s := range component.Settings {
			fmt.Printf("%s = %s (%s)\n", s.Name, s.Value, s.Origin)
		}
	}
	fmt.Println("selected:", description.Selected)
	return nil
}

func keepSecret(pool mpool.Mpool) error {
	buf, err := pool.Alloc(32, 0)
	if err != nil {
		return err
	}
	copy(buf.Bytes(), "a key that no core dump has")
	clear(buf.Bytes()) // Free leaves the contents to the block's next holder
	return pool.Free(buf)
}
