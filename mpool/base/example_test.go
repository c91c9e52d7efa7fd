package base_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/mcapool/mcapool/mpool/base"
)

// noisy is a source that tells what the pool asks of it.
type noisy struct{ base.Source }

func (n noisy) Map(size, align int) (base.Region, error) {
	fmt.Println("map", size)
	return n.Source.Map(size, align)
}

func (n noisy) Unmap(r base.Region) error {
	fmt.Println("unmap", len(r.Bytes))
	return n.Source.Unmap(r)
}

func ExampleNew() {
	pool, err := base.New(noisy{base.Anonymous()}, base.Spec{}, base.Options{Allocator: base.Direct})
	if err != nil {
		log.Fatal(err)
	}
	buf, err := pool.Alloc(1<<20, 0)
	if err := errors.Join(err, pool.Free(buf), pool.Finalize()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// map 1048576
	// unmap 1048576
}
