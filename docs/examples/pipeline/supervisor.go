package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/mcapool/mcapool/mpool"
)

var everyone = []int{producer, 1, 2, 3}

// supervise is a peer for the whole run. The segment therefore outlasts the death of
// every member, and the last to leave is one that removes the files.
func supervise() error {
	pool, err := openPool(true)
	if err != nil {
		return err
	}
	data, err := dataFile(pool)
	if err == nil {
		err = run(pool)
	}
	if err := errors.Join(err, pool.Finalize()); err != nil {
		return err
	}
	for _, file := range []string{data, strings.TrimSuffix(data, ".data") + ".meta"} {
		if _, err := os.Stat(file); !errors.Is(err, os.ErrNotExist) {
			return errors.Join(fmt.Errorf("%s remains", file), err)
		}
	}
	fmt.Println("no file remains")
	return nil
}

func run(pool mpool.Mpool) error {
	p, err := newPipeline()
	if err != nil {
		return err
	}
	defer p.close()
	if err := killInTurn(p); err != nil {
		return err
	}
	if err := p.drain(); err != nil {
		return err
	}
	fmt.Println("no frame was corrupt or delivered twice")
	if err := awaitLive(pool, 0); err != nil {
		return err
	}
	fmt.Println("no buffer is live")
	return nil
}

func killInTurn(p *pipeline) error {
	for _, step := range []struct {
		places []int
		result string
	}{
		{everyone, "frames flow from the producer to all 3 consumers"},
		{[]int{producer}, "killed and restarted the producer: frames flow"},
		{[]int{1}, "killed and restarted consumer 1: frames flow"},
		{[]int{2}, "killed and restarted consumer 2: frames flow"},
		{[]int{3}, "killed and restarted consumer 3: frames flow"},
		{everyone, "killed and restarted all at once: frames flow"},
	} {
		if err := p.restart(step.places...); err != nil {
			return err
		}
		if err := p.awaitFlow(); err != nil {
			return err
		}
		fmt.Println(step.result)
	}
	return nil
}

// awaitLive polls, since a frame whose handle was lost is live until sm.transit_ttl ends.
func awaitLive(pool mpool.Mpool, want int64) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		stats, err := mpool.StatsOf(pool)
		if err != nil || stats.LiveBuffers == want {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%d buffers are live, not %d, and %d of them in transit", stats.LiveBuffers, want, stats.TransitBuffers)
		}
	}
}

func dataFile(pool mpool.Mpool) (string, error) {
	probe, err := pool.Alloc(1, 0)
	if err != nil {
		return "", err
	}
	where, err := mpool.Locate(pool, probe)
	return where.Path, errors.Join(err, pool.Free(probe))
}
