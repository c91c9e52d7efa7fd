package segment_test

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"syscall"
	"time"

	"github.com/mcapool/mcapool/mpool/sm/segment"
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	// The creator:
	seg, err := segment.Create(segment.Options{ControlSize: 64, DataSize: 1 << 20})
	must(err)
	mem, offset, err := seg.Alloc(5, 0)
	must(err)
	copy(mem, "hello")
	text := seg.Descriptor().String() // send this and offset to the peers

	// Each peer:
	descriptor, err := segment.ParseDescriptor(text)
	must(err)
	peer, err := segment.Attach(descriptor)
	must(err)
	fmt.Printf("%s\n", peer.Data()[offset:][:5])

	must(peer.Close())
	must(seg.Close())
	// Output: hello
}

func ExampleSegment_UnlinkAfter() {
	const processes = 1 // on this machine, the creator included
	seg, err := segment.Create(segment.Options{DataSize: 4096})
	must(err)

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	must(seg.UnlinkAfter(ctx, processes))

	fmt.Println(len(seg.Data()), "bytes are still shared")
	must(seg.Close())
	// Output: 4096 bytes are still shared
}

func ExampleAdopt() {
	mem, err := syscall.Mmap(-1, 0, os.Getpagesize(), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	must(err)
	copy(mem, "weights")

	seg, err := segment.Adopt(mem, segment.Options{})
	must(err)
	fmt.Println(&seg.Data()[0] == &mem[0]) // peers can attach seg.Descriptor()

	must(seg.Close())
	fmt.Printf("%s\n", mem[:7]) // private again
	must(syscall.Munmap(mem))
	// Output:
	// true
	// weights
}

func ExampleLocalFirst() {
	type process struct {
		rank int
		node string
	}
	job := []process{{0, "a"}, {3, "b"}, {2, "a"}, {1, "b"}}
	local := segment.LocalFirst(job,
		func(p process) bool { return p.node == "b" },
		func(p, q process) int { return cmp.Compare(p.rank, q.rank) })
	fmt.Println("rank", job[0].rank, "creates for", job[:local])
	// Output: rank 1 creates for [{1 b} {3 b}]
}
