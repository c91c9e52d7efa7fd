package sm_test

import (
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

// Two peers, which would usually be two processes, pass a buffer without a copy.
func Example_transfer() {
	options := sm.Options{Name: fmt.Sprint("frames-", os.Getpid()), Size: 1 << 20}
	producer, err := sm.Open(options)
	if err != nil {
		log.Fatal(err)
	}
	consumer, err := sm.Open(options)
	if err != nil {
		log.Fatal(err)
	}
	frame, err := producer.Alloc(5, 0)
	if err != nil {
		log.Fatal(err)
	}
	copy(frame.Bytes(), "hello")

	handle, err := mpool.Transfer(producer, frame) // frame is stale from here on
	if err != nil {
		log.Fatal(err)
	}
	received, err := mpool.Import(consumer, handle)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", received.Bytes())

	if err := errors.Join(consumer.Free(received), consumer.Finalize(), producer.Finalize()); err != nil {
		log.Fatal(err)
	}
	// Output: hello
}
