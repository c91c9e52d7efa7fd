// Topython sends an array to receive.py. Run the two in either order.
package main

import (
	"context"
	"log"

	"github.com/mcapool/mcapool/mpool/adapt"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
)

func main() {
	ctx := context.Background()
	pool := try(sm.Open(sm.Options{Name: "demo"}))
	jobs := try(queue.OpenSender(pool, "jobs", queue.Options{}))
	buf := try(jobs.Alloc(ctx, 3*4))
	copy(try(adapt.Slice[float32](buf)), []float32{1, 2, 3})
	orExit(jobs.Send(ctx, buf, nil))
	orExit(pool.Finalize()) // the message waits for Python
}

func try[T any](value T, err error) T {
	orExit(err)
	return value
}

func orExit(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
