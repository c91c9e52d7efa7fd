// Plugins is a host: it runs on whatever the environment configures, plugins
// included, and shows their logs.
//
//	MPOOL_PLUGIN_PATH=/opt/mcapool/plugins MPOOL_COMPONENTS=memfd ./plugins
package main

import (
	"errors"
	"fmt"
	"log"
	"log/slog"

	"github.com/mcapool/mcapool/config"
	_ "github.com/mcapool/mcapool/mpool/anon"
	_ "github.com/mcapool/mcapool/mpool/plugin"
	"github.com/mcapool/mcapool/registry"
)

func main() {
	cfg, err := config.Load(config.Env())
	if err != nil {
		log.Fatal(err)
	}
	pool, err := registry.Open(cfg, "", registry.WithLogger(slog.Default()))
	if err != nil {
		log.Fatal(err)
	}
	b, err := pool.Alloc(1<<20, 0)
	if err == nil {
		fmt.Println("allocated", len(b.Bytes()), "bytes")
	}
	if err := errors.Join(err, pool.Free(b), pool.Finalize()); err != nil {
		log.Fatal(err)
	}
}
