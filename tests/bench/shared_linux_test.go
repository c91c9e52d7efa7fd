package bench

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

var boostInterprocess = program{
	source: "boost_interprocess.cpp", pkg: "libboost-dev", header: "boost/version.hpp", compiler: "g++", least: 200_000,
}

// BenchmarkShared has each process allocate, touch and free in one shared heap.
func BenchmarkShared(b *testing.B) {
	const size = 64
	boost := boostInterprocess.builder(b)
	for _, processes := range []int{1, 2} {
		b.Run(fmt.Sprintf("processes=%d", processes), func(b *testing.B) {
			needProcessors(b, processes)
			b.Run("pool=boost-rbtree", func(b *testing.B) { boost(b).measure(b, processes, size, 1) })
			b.Run("pool=boost-seqfit", func(b *testing.B) { boost(b).measure(b, processes, size, 2) })
			b.Run("pool=sm", func(b *testing.B) {
				pool, err := sm.Open(sm.Options{Backing: sm.Memfd, Size: 32 << 20})
				here := opened(b, pool, err)
				loops := []func(n int) error{func(n int) error { return here.cycle(n, size) }}
				for len(loops) < processes {
					there := startPartner(b, pool, "cycle", size, "")
					loops = append(loops, func(n int) error { return errors.Join(there.begin(n), there.wait()) })
				}
				timeLoop(b, processes, 100, func(i, n int) error { return loops[i](n) })
			})
		})
	}
}

// A partner is a second process in a pool. For each number that it reads, it
// does that many operations and then writes a line.
type partner struct {
	orders  io.Writer
	replies io.Reader
}

func (p partner) begin(n int) error {
	_, err := fmt.Fprintln(p.orders, n)
	return err
}

func (p partner) wait() error {
	_, err := io.ReadFull(p.replies, make([]byte, 1))
	return err
}

func startPartner(b *testing.B, pool mpool.Mpool, work string, size int, mailboxes string) partner {
	b.Helper()
	cmd := testenv.Child(b, "partner", work, strconv.Itoa(size), mailboxes)
	cmd.Cancel, cmd.Stderr = nil, os.Stderr
	orders, inErr := cmd.StdinPipe()
	replies, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, sm.Export(pool, cmd), cmd.Start()); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		if b.Failed() {
			_ = cmd.Process.Kill() // it may be polling, or gone already
		}
		if err := errors.Join(orders.Close(), cmd.Wait()); err != nil {
			b.Errorf("the second process: %v", err)
		}
	})
	return partner{orders, replies}
}

func init() {
	if testenv.Role() != "partner" {
		return
	}
	if err := servePartner(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

func servePartner(work, sizeText, mailboxes string) error {
	size, sizeErr := strconv.Atoi(sizeText)
	pool, err := sm.Inherit()
	if err := errors.Join(sizeErr, err); err != nil {
		return err
	}
	loop := ours{pool}.cycle
	switch work {
	case "answer":
		if loop, err = answerer(pool, mailboxes); err != nil {
			return err
		}
	case "poll", "receive", "drain", "socket":
		if loop, err = queuePartner(pool, work, size, mailboxes); err != nil {
			return err
		}
	case "get":
		if loop, err = getter(pool); err != nil {
			return err
		}
	case "wait":
		loop = ours{pool}.await
	}
	for {
		var n int
		if _, err := fmt.Scanln(&n); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := loop(n, size); err != nil {
			return err
		}
		fmt.Println()
	}
}
