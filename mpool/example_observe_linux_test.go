package mpool_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync/atomic"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
)

func ExampleObserve() {
	pool, err := anon.Open(anon.Options{})
	if err != nil {
		log.Fatal(err)
	}
	var held atomic.Int64
	pool = mpool.Observe(pool, mpool.Hooks{
		Begin: func(b mpool.Buffer) { held.Add(int64(len(b.Bytes()))) },
		End:   func(b mpool.Buffer) { held.Add(-int64(len(b.Bytes()))) },
	})

	b, err := mpool.AllocContext(context.Background(), pool, 100, 0)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(held.Load(), "bytes held")
	if err := errors.Join(pool.Free(b), pool.Finalize()); err != nil {
		log.Fatal(err)
	}
	fmt.Println(held.Load(), "bytes held")
	// Output:
	// 100 bytes held
	// 0 bytes held
}
