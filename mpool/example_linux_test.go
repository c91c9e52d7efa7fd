package mpool_test

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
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

func ExampleImport() {
	options := sm.Options{Name: fmt.Sprint("example-", os.Getpid()), Size: 1 << 20}
	sender, receiver := must(sm.Open(options)), must(sm.Open(options))

	// One line for each handle suits any stream, whatever the length of a handle.
	var stream strings.Builder
	kept, dropped := must(sender.Alloc(100, 0)), must(sender.Alloc(200, 0))
	fmt.Fprintln(&stream, must(mpool.Share(sender, kept)))
	fmt.Fprintln(&stream, must(mpool.Share(sender, dropped)))
	check(sender.Free(dropped))

	for line := range strings.Lines(stream.String()) {
		b, err := mpool.Import(receiver, must(mpool.ParseHandle(line)))
		if errors.Is(err, mpool.ErrStale) {
			fmt.Println("too late")
			continue
		}
		check(err)
		fmt.Println(len(b.Bytes()), "bytes")
		check(receiver.Free(b))
	}

	check(sender.Free(kept))
	check(errors.Join(sender.Finalize(), receiver.Finalize()))
	// Output:
	// 100 bytes
	// too late
}

func ExampleLocate() {
	pool := must(sm.Open(sm.Options{Name: fmt.Sprint("example-", os.Getpid()), Size: 1 << 20}))
	b := must(pool.Alloc(5, 0))
	copy(b.Bytes(), "frame")

	// Any program can do the rest, with read or mmap.
	at := must(mpool.Locate(pool, b))
	file, contents := must(os.Open(at.Path)), make([]byte, at.Size)
	must(file.ReadAt(contents, at.Offset))
	fmt.Printf("%s\n", contents)

	check(errors.Join(file.Close(), pool.Free(b), pool.Finalize()))
	// Output: frame
}

func ExampleTrim() {
	pool := must(sm.Open(sm.Options{Backing: sm.Memfd, Size: 4 << 20}))
	b := must(pool.Alloc(1<<20, 0))
	fmt.Println(must(mpool.StatsOf(pool)).CommittedBytes>>20, "MiB")

	check(mpool.Trim(pool))
	fmt.Println(must(mpool.StatsOf(pool)).CommittedBytes>>20, "MiB")

	check(errors.Join(pool.Free(b), pool.Finalize()))
	// Output:
	// 4 MiB
	// 1 MiB
}

func ExampleRegistration() {
	pool := must(anon.Open(anon.Options{}))
	b := must(pool.Alloc(4096, 0))

	// This pool pins with mlock. An rdma pool also fills in LKey and RKey.
	r := must(pool.Register(b.Bytes()[:100], mpool.LocalWrite))
	fmt.Println(r.Len(), "bytes, key", r.LKey())

	check(errors.Join(pool.Deregister(r), pool.Free(b), pool.Finalize()))
	// Output: 100 bytes, key 0
}
