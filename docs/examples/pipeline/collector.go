package main

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
)

// collect waits for the checksum of every frame, and kills all consumers after each hundred.
func collect(ctx context.Context, pool mpool.Mpool) (err error) {
	sums, err := queue.OpenReceiver(pool, "sums", queue.Options{})
	if err != nil {
		return err
	}
	// Repeated messages may still wait at the end, and would keep the segment for the next run.
	defer func() { err = errors.Join(err, queue.Delete(pool, "frames"), queue.Delete(pool, "sums")) }()

	killProducer, err := start("produce")
	defer killProducer()
	for seen := map[int]bool{}; err == nil && len(seen) < frameCount; {
		var killConsumers func()
		killConsumers, err = start("consume", "consume", "consume")
		for goal := min(len(seen)+100, frameCount); err == nil && len(seen) < goal; {
			err = check(ctx, sums, seen)
		}
		killConsumers()
		fmt.Printf("%d of %d frames arrived intact; killed the consumers\n", len(seen), frameCount)
	}
	return err
}

// check receives one checksum. A frame can come twice, so seen is a set.
func check(ctx context.Context, sums *queue.Receiver, seen map[int]bool) error {
	m, err := sums.Receive(ctx)
	if err != nil {
		return err
	}
	var number int
	var sum uint32
	if _, err := fmt.Sscan(string(m.Header), &number, &sum); err != nil {
		return err
	}
	want := make([]byte, frameSize)
	if draw(want, number); sum != crc32.ChecksumIEEE(want) {
		return fmt.Errorf("frame %d is corrupt", number)
	}
	seen[number] = true
	return m.Ack()
}

// start runs this program as each of the stages. Kill sends SIGKILL to those that have started.
func start(names ...string) (kill func(), err error) {
	var started []*exec.Cmd
	kill = func() {
		for _, cmd := range started {
			_, _ = cmd.Process.Kill(), cmd.Wait() // These only tell how it ended.
		}
	}
	for _, name := range names {
		cmd := exec.Command("/proc/self/exe", name)
		cmd.Stderr = os.Stderr
		if err := cmd.Start(); err != nil {
			return kill, err
		}
		started = append(started, cmd)
	}
	return kill, nil
}
