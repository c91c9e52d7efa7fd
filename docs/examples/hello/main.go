// Hello writes to a buffer from whichever pool pools.yaml selects.
package main

import (
	"errors"
	"fmt"
	"log"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/mpool"
	_ "github.com/mcapool/mcapool/mpool/all"
	"github.com/mcapool/mcapool/registry"
)

func main() {
	cfg, err := config.Load(config.File("pools.yaml"), config.Env())
	if err != nil {
		log.Fatal(err)
	}
	pool, err := registry.Open(cfg, "") // "" is the default pool
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(greet(pool), pool.Finalize()); err != nil {
		log.Fatal(err)
	}
}

func greet(pool mpool.Mpool) error {
	buf, err := pool.Alloc(4096, 0) // 0 is the default alignment, 64
	if err != nil {
		return err
	}
	n := copy(buf.Bytes(), "hello, pool")
	fmt.Printf("%s\n", buf.Bytes()[:n])

	where, err := mpool.Locate(pool, buf)
	if errors.Is(err, errors.ErrUnsupported) {
		fmt.Println("private to this process")
		err = nil
	} else if err == nil {
		fmt.Printf("other processes can map it: %s at offset %d\n", where.Path, where.Offset)
	}
	return errors.Join(err, pool.Free(buf))
}
