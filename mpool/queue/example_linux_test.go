package queue_test

import (
	"context"
	"fmt"
	"log"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
)

func Example() {
	ctx, pool := context.Background(), try(sm.Open(sm.Options{Backing: sm.Memfd}))
	sender := try(queue.OpenSender(pool, "frames", queue.Options{}))
	frame := try(sender.Alloc(ctx, 5))
	copy(frame.Bytes(), "hello")
	orExit(sender.Send(ctx, frame, []byte("camera 1"))) // frame is stale from here on

	receiver := try(queue.OpenReceiver(pool, "frames", queue.Options{})) // in any peer
	m := try(receiver.Receive(ctx))
	fmt.Printf("%s: %s\n", m.Header, m.Buffer.Bytes())
	orExit(m.Ack())
	orExit(pool.Finalize())
	// Output: camera 1: hello
}

func ExampleOpenTopic() {
	ctx, pool := context.Background(), try(sm.Open(sm.Options{Backing: sm.Memfd}))
	recorder := try(queue.OpenReceiver(pool, "recorder", queue.Options{Topic: "camera"}))
	preview := try(queue.OpenReceiver(pool, "preview", queue.Options{Topic: "camera", Depth: 1, DropOldest: true}))
	camera := try(queue.OpenTopic(pool, "camera"))
	for _, frame := range []string{"first", "second"} {
		orExit(camera.Send(ctx, try(camera.Alloc(ctx, 4096)), []byte(frame)))
	}
	for _, r := range []*queue.Receiver{recorder, recorder, preview} {
		m := try(r.Receive(ctx))
		fmt.Printf("%s\n", m.Header)
		orExit(m.Ack())
	}
	orExit(pool.Finalize())
	// Output:
	// first
	// second
	// second
}

func Example_requestAndReply() {
	ctx, pool := context.Background(), try(sm.Open(sm.Options{Backing: sm.Memfd}))
	// The client names its own queue in the header.
	replies := try(queue.OpenReceiver(pool, "client-7", queue.Options{Transient: true}))
	requests := try(queue.OpenSender(pool, "requests", queue.Options{}))
	orExit(requests.Send(ctx, mpool.Buffer{}, []byte("client-7")))

	// The server answers, unless the client is gone.
	m := try(try(queue.OpenReceiver(pool, "requests", queue.Options{})).Receive(ctx))
	client := try(queue.OpenSender(pool, string(m.Header), queue.Options{AttachOnly: true}))
	orExit(client.Send(ctx, mpool.Buffer{}, []byte("done")))
	orExit(client.Close())
	orExit(m.Ack())

	reply := try(replies.Receive(ctx))
	fmt.Printf("%s\n", reply.Header)
	orExit(reply.Ack())
	orExit(pool.Finalize())
	// Output: done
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
