package main

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcapool/mcapool/mpool"
)

const poolFrames = 8 // sm.size in pools.yaml

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && (os.Args[1] == "producer" || os.Args[1] == "consumer") {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestEveryMemberDiesOfSIGKILLTwice(t *testing.T) {
	pool, p := setUp(t)
	must(t, killInTurn(p))

	killed := map[string]int{}
	for _, m := range p.lives {
		if m.ProcessState != nil && m.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL {
			killed[m.Args[1]]++
		}
	}
	if killed["producer"] != 2 || killed["consumer"] != 2*consumers {
		t.Errorf("SIGKILL ended %v, want each member twice", killed)
	}
	for place, m := range p.members {
		if int(m.life) < len(p.lives)-len(p.members) {
			t.Errorf("place %d still has life %d of %d after all were killed", place, m.life, len(p.lives))
		}
	}
	stats, err := mpool.StatsOf(pool)
	must(t, err)
	if want := int64(2 * len(p.members)); stats.Recoveries != want {
		t.Errorf("the pool recovered %d dead peers, want %d", stats.Recoveries, want)
	}
}

func TestTheProducerWaitsForRoomAndDropsNothing(t *testing.T) {
	t.Setenv("MPOOL_POOLS_FRAMES_SM_TRANSIT_TTL", "1h")
	pool, p := setUp(t)
	_, err := dataFile(pool) // as the supervisor does, which must cost no frame its room
	must(t, err)
	must(t, p.restart(producer))
	must(t, awaitLive(pool, poolFrames))
	time.Sleep(100 * time.Millisecond) // for a producer that does not wait to skip frames, or fail

	must(t, p.restart(1, 2, 3))
	must(t, p.awaitFlow())
	must(t, p.drain())
	if len(p.delivered) <= poolFrames {
		t.Fatalf("only %d frames were delivered, which fit without waiting", len(p.delivered))
	}
	for n := range uint32(len(p.delivered)) {
		if !p.delivered[frameID{p.members[producer].life, n}] {
			t.Fatalf("frame %d of %d is missing", n, len(p.delivered))
		}
	}
}

func TestFramesFlowAfterTheHandlesToTheWholePoolAreLost(t *testing.T) {
	pool, p := setUp(t)
	must(t, p.restart(producer))
	_, err := io.CopyN(io.Discard, p.queueR, poolFrames*recordSize)
	must(t, err)

	must(t, p.restart(1, 2, 3))
	must(t, p.awaitFlow())
	must(t, p.drain())
	must(t, awaitLive(pool, 0))
}

func TestConsumersSkipAHandleThatHasExpired(t *testing.T) {
	pool, p := setUp(t)
	sendFrame(t, pool, p, func(frame []byte) { clear(frame) })
	must(t, awaitLive(pool, 0))

	must(t, p.restart(everyone...))
	must(t, p.awaitFlow())
	must(t, p.drain())
}

func TestABadFrameFailsTheRun(t *testing.T) {
	for want, spoil := range map[string]func(frame []byte){
		"is corrupt":      func(frame []byte) { frame[frameSize-1]++ },
		"delivered twice": func([]byte) {}, // the producer makes the same frame
	} {
		t.Run(want, func(t *testing.T) {
			t.Setenv("MPOOL_POOLS_FRAMES_SM_TRANSIT_TTL", "1h")
			pool, p := setUp(t)
			sendFrame(t, pool, p, spoil)
			must(t, p.restart(everyone...))
			err := p.awaitFlow()
			if err == nil {
				err = p.drain()
			}
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error with %q", err, want)
			}
		})
	}
}

func setUp(t *testing.T) (mpool.Mpool, *pipeline) {
	t.Helper()
	t.Setenv("MPOOL_SM_DIR", t.TempDir())
	pool, err := openPool(true)
	must(t, err)
	t.Cleanup(func() { must(t, pool.Finalize()) })
	p, err := newPipeline()
	must(t, err)
	t.Cleanup(p.close)
	return pool, p
}

// sendFrame queues a copy of the first producer's first frame, after spoil has had it.
func sendFrame(t *testing.T, pool mpool.Mpool, p *pipeline, spoil func(frame []byte)) {
	t.Helper()
	frame, err := pool.Alloc(frameSize, 0)
	must(t, err)
	draw(frame.Bytes(), frameID{})
	spoil(frame.Bytes())
	must(t, send(p.queueW, pool, frame))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
