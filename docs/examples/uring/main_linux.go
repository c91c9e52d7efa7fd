// Uring reads a file into pool memory that is registered as io_uring fixed buffers.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/mpool"
	_ "github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/registry"
	"github.com/mcapool/mcapool/registry/component"
)

func init() {
	component.RegisterRegistrar(component.Registrar{
		Name: "uring",
		Help: "registers memory as io_uring fixed buffers",
		Open: func(param.Values) (base.Registrar, error) { return openRegistrar() },
	})
}

func main() {
	cfg, err := config.Load(config.File("pools.yaml"), config.Env())
	if err != nil {
		log.Fatal(err)
	}
	pool, err := registry.Open(cfg, "")
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(printFile(pool, "pools.yaml"), pool.Finalize()); err != nil {
		log.Fatal(err)
	}
}

// printFile prints up to 64 KiB of a file.
func printFile(pool mpool.Mpool, name string) (err error) {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	buf, err := pool.Alloc(64<<10, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pool.Free(buf)) }()

	ring, ok := base.RegistrarOf(pool).(*registrar)
	if !ok {
		return errors.New("the pool has no ring: set registrar to uring")
	}
	pin, _ := buf.Registration()
	n, err := ring.readFixed(file, buf.Bytes(), pin.LKey())
	fmt.Printf("%s", buf.Bytes()[:n])
	return err
}
