// Pipeline passes frames from a producer process to three consumer processes, without
// copying them, and collects their checksums. It kills the consumers as they work, and
// loses no frame.
//
// Run it in this directory. It is the collector, and starts itself as the other stages.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/mpool"
	_ "github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/registry"
)

var stages = map[string]func(context.Context, mpool.Mpool) error{"": collect, "produce": produce, "consume": consume}

func main() {
	if err := run(append(os.Args, "")[1]); err != nil {
		log.Fatal(err)
	}
}

func run(name string) error {
	stage := stages[name]
	if stage == nil {
		return fmt.Errorf("unknown argument %q: run it with none", name)
	}
	cfg, err := config.Load(config.File("pools.yaml"), config.Env())
	if err != nil {
		return err
	}
	pool, err := registry.Open(cfg, "frames")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	return errors.Join(stage(ctx, pool), pool.Finalize()) // which closes the senders and receivers
}
