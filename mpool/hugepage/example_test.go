package hugepage_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/hugepage"
)

func ExampleOpen() {
	pool, err := hugepage.Open(hugepage.Options{Size: 4 << 20})
	if errors.Is(err, mpool.ErrUnavailable) { // nobody has reserved huge pages
		pool, err = anon.Open(anon.Options{Size: 4 << 20})
	}
	if err != nil {
		log.Fatal(err)
	}
	buf, err := pool.Alloc(2<<20, 2<<20)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(buf.Bytes()), buf.Addr()%(2<<20))
	if err := errors.Join(pool.Free(buf), pool.Finalize()); err != nil {
		log.Fatal(err)
	}
	// Output: 2097152 0
}
