package debug_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
)

func Example() {
	pool, err := anon.Open(anon.Options{Pool: base.Options{Debug: true}})
	if err != nil {
		log.Fatal(err)
	}
	for range 3 {
		if _, err := pool.Alloc(4096, 0); err != nil {
			log.Fatal(err)
		}
	}
	report := strings.Split(pool.Finalize().Error(), "\n")
	fmt.Println(strings.Join(report[:3], "\n")) // the file, the line and the callers follow
	// Output:
	// mpool: leak: 3 buffers of 12 KiB in all still held at Finalize: free every buffer first
	// 12 KiB in 3 buffers allocated at:
	//     github.com/mcapool/mcapool/internal/debug_test.Example
}
