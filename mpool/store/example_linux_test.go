package store_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/mpool/store"
)

func Example() {
	options := sm.Options{Name: fmt.Sprint("cache-", os.Getpid()), Size: 1 << 20}
	pool := try(sm.Open(options))
	page := try(pool.Alloc(5, 0))
	copy(page.Bytes(), "hello")
	orExit(try(store.Open(pool)).Put("pages/home", page, []byte("text/plain")))
	orExit(pool.Free(page)) // the name has a hold of its own
	orExit(pool.Finalize()) // or the process is killed

	pool = try(sm.Open(options)) // in the next run
	names := try(store.Open(pool))
	page, header, err := names.Get("pages/home")
	orExit(err)
	fmt.Printf("%s: %s\n", header, page.Bytes())
	orExit(pool.Free(page))

	orExit(names.Delete("pages/home"))
	orExit(pool.Finalize())
	// Output: text/plain: hello
}

func ExampleStore_GetOrLoad() {
	ctx, pool := context.Background(), try(sm.Open(sm.Options{Backing: sm.Memfd}))
	names := try(store.Open(pool))
	const size = 1 << 20
	readWeights := func([]byte) error {
		fmt.Println("loading")
		return nil
	}
	for range 2 {
		weights, header, err := names.GetOrLoad(ctx, "models/small", func() (mpool.Buffer, []byte, error) {
			b, err := pool.Alloc(size, 0)
			if err != nil {
				return mpool.Buffer{}, nil, err
			}
			if err := readWeights(b.Bytes()); err != nil {
				return mpool.Buffer{}, nil, errors.Join(err, pool.Free(b))
			}
			return b, []byte("float16"), nil
		})
		orExit(err)
		fmt.Printf("%d bytes of %s\n", len(weights.Bytes()), header)
		orExit(pool.Free(weights))
	}
	orExit(names.Delete("models/small"))
	orExit(pool.Finalize())
	// Output:
	// loading
	// 1048576 bytes of float16
	// 1048576 bytes of float16
}

func Example_storeAndSend() {
	ctx, pool := context.Background(), try(sm.Open(sm.Options{Backing: sm.Memfd}))
	names, sender := try(store.Open(pool)), try(queue.OpenSender(pool, "frames", queue.Options{}))
	frame := try(sender.Alloc(ctx, 5))
	copy(frame.Bytes(), "hello")
	orExit(names.Put("frames/latest", frame, nil))
	orExit(sender.Send(ctx, frame, nil))

	m := try(try(queue.OpenReceiver(pool, "frames", queue.Options{})).Receive(ctx))
	fmt.Printf("received %s\n", m.Buffer.Bytes())
	orExit(m.Ack())
	for _, e := range try(names.List("frames/")) {
		fmt.Printf("%s has %d bytes\n", e.Name, e.Size)
		orExit(names.Delete(e.Name))
	}
	orExit(pool.Finalize())
	// Output:
	// received hello
	// frames/latest has 5 bytes
}

func try[T any](v T, err error) T {
	orExit(err)
	return v
}

func orExit(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
