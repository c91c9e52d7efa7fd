// Command peer is the mixed scenario's peer in Go. Its arguments are the segment's directory,
// its seat and a seed, and descriptor 3 is the board.
package main

import (
	"fmt"
	"math/rand/v2"
	"os"

	"github.com/mcapool/mcapool/tests/soak/mixed"
)

func main() {
	var seat int
	var seed uint64
	if _, err := fmt.Sscan(os.Args[2]+" "+os.Args[3], &seat, &seed); err != nil {
		panic(err)
	}
	board, _ := mixed.MapBoard(3)
	mixed.Run(os.Args[1], board, seat, rand.New(rand.NewPCG(seed, 0)))
}
