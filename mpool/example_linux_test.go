package mpool_test

import (
	"errors"
	"fmt"
	"os"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

func ExampleTransfer() {
	// Two processes would each open the pool once, under a name that both know.
	options := sm.Options{Name: fmt.Sprint("example-", os.Getpid()), Size: 1 << 20}
	sender, receiver := must(sm.Open(options)), must(sm.Open(options))

	b := must(sender.Alloc(5, 0))
	copy(b.Bytes(), "frame")
	message := must(mpool.Transfer(sender, b)).String()
	check(sender.Finalize())

	h := must(mpool.ParseHandle(message))
	got := must(mpool.Import(receiver, h))
	fmt.Printf("%s\n", got.Bytes())
	_, err := mpool.Import(receiver, h)
	fmt.Println("a second Import is stale:", errors.Is(err, mpool.ErrStale))

	check(receiver.Free(got))
	check(receiver.Finalize())
	// Output:
	// frame
	// a second Import is stale: true
}

func ExampleShare() {
	options := sm.Options{Name: fmt.Sprint("example-", os.Getpid()), Size: 1 << 20}
	writer, reader := must(sm.Open(options)), must(sm.Open(options))

	b := must(writer.Alloc(7, 0))
	view := must(mpool.Import(reader, must(mpool.Share(writer, b))))
	copy(b.Bytes(), "weights")

	// The reader's hold keeps the block.
	check(writer.Free(b))
	check(writer.Finalize())
	fmt.Printf("%s\n", view.Bytes())

	check(reader.Free(view))
	check(reader.Finalize())
	// Output: weights
}
