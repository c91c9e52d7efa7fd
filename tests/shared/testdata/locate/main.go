// Locate prints the data file of its unnamed pool in the directory that it is given.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

func main() {
	pool, err := sm.Open(sm.Options{Dir: os.Args[1], OnDemand: true})
	if err != nil {
		log.Fatal(err)
	}
	b, allocErr := pool.Alloc(1, 0)
	where, err := mpool.Locate(pool, b)
	if err := errors.Join(allocErr, err, pool.Free(b), pool.Finalize()); err != nil {
		log.Fatal(err)
	}
	fmt.Print(where.Path)
}
