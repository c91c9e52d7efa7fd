package budget_test

import (
	"fmt"
	"log"

	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/budget"
)

func Example() {
	pool, err := anon.Open(anon.Options{})
	if err != nil {
		log.Fatal(err)
	}
	query, err := budget.New(pool, "query 17", 1<<20)
	if err != nil {
		log.Fatal(err)
	}
	for err == nil {
		_, err = query.Alloc(300<<10, 0)
	}
	fmt.Println(err)
	fmt.Println(query.FreeAll())
	fmt.Println(pool.Finalize())
	// Output:
	// mpool: out of memory: no room for 300 KiB in budget "query 17", which has 900 KiB of its 1 MiB in use: free its buffers, allocate with a time-out (AllocContext in Go) or raise its limit
	// <nil>
	// <nil>
}
