// Peer is built with the released source. It opens the segment that its argument
// describes, transfers buffers of many sizes, prints their handles, and stays until
// its standard input ends.
package main

import (
	"encoding/json"
	"errors"
	"io"
	"log"
	"math/rand/v2"
	"os"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

type parcel struct {
	Handle mpool.Handle
	Size   int
	Fill   byte
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func main() {
	var options sm.Options
	must(0, json.Unmarshal([]byte(os.Args[1]), &options))
	pool := must(sm.Open(options))
	random := rand.New(rand.NewPCG(1, 2))
	var sent []parcel
	for i := range 600 {
		size := 1 + random.IntN(64<<random.IntN(15))
		if i == 0 {
			size = 65 << 20 // larger than any class
		}
		b := must(pool.Alloc(size, []int{0, 4096, 1 << 17}[i%7/3]))
		if i%5 == 1 {
			size = size*3/4 + 1
			b = must(pool.Realloc(b, size))
		}
		for at := range b.Bytes() {
			b.Bytes()[at] = byte(i)
		}
		switch i % 4 {
		case 2: // held
		case 3:
			must(0, pool.Free(b))
		default:
			sent = append(sent, parcel{must(mpool.Transfer(pool, b)), size, byte(i)})
		}
	}
	must(0, json.NewEncoder(os.Stdout).Encode(sent))
	must(io.ReadAll(os.Stdin))
	if err := pool.Finalize(); !errors.Is(err, mpool.ErrLeak) {
		log.Fatal(err)
	}
}
