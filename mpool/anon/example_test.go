package anon_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
)

func ExampleOpen() {
	pool, err := anon.Open(anon.Options{Size: 1 << 20})
	if err != nil {
		log.Fatal(err)
	}
	all, err := pool.Alloc(1<<20, 0)
	if err != nil {
		log.Fatal(err)
	}
	_, err = pool.Alloc(1, 0)
	fmt.Println("full:", errors.Is(err, mpool.ErrNoMemory))
	if err := errors.Join(pool.Free(all), pool.Finalize()); err != nil {
		log.Fatal(err)
	}
	// Output: full: true
}
