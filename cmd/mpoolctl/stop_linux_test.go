package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/registry"
)

// fedDemo starts a demo that reads what the test writes.
func fedDemo(t *testing.T, segments string, flags ...string) (*run, io.WriteCloser) {
	t.Helper()
	r := mpoolctl(t, append([]string{"demo", "/dev/stdin"}, flags...)...)
	r.segments = segments
	feed, err := r.StdinPipe()
	testenv.Must(t, err)
	r.start().consumer()
	return r, feed
}

// situations start a demo that cannot end by itself, each in a different wait.
var situations = map[string]func(t *testing.T) *run{
	"streaming": func(t *testing.T) *run {
		r := mpoolctl(t, "demo", "/dev/zero").start()
		pid := r.consumer()
		eventually(t, "the consumer to attach", func() bool {
			maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
			return err == nil && strings.Contains(string(maps), r.segments)
		})
		return r
	},
	"waiting for input": func(t *testing.T) *run {
		r, _ := fedDemo(t, t.TempDir())
		return r
	},
	"waiting for room": func(t *testing.T) *run {
		pool, segments := openPool(t, config.Set("mpool_sm_name", "full"))
		r, feed := fedDemo(t, segments, "--mca", "mpool_sm_name", "full", "--mca", "mpool_sm_size", "1M")
		stall(t, r, feed, pool)
		testenv.Must(t, pool.Finalize())
		return r
	},
}

// openPool opens an sm pool of 1 MiB, as a user's own program would.
func openPool(t *testing.T, sources ...config.Source) (pool mpool.Mpool, segments string) {
	t.Helper()
	segments = t.TempDir()
	cfg, err := config.Load(append(sources,
		config.Set("mpool", "sm"), config.Set("mpool_sm_size", "1M"), config.Set("mpool_sm_dir", segments))...)
	testenv.Must(t, err)
	pool, err = registry.Open(cfg, "")
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, pool.Finalize()) })
	return pool, segments
}

func statsOf(t *testing.T, pool mpool.Mpool) mpool.Stats {
	t.Helper()
	stats, err := mpool.StatsOf(pool)
	testenv.Must(t, err)
	return stats
}

// stall stops the consumer and feeds the producer until it has a buffer that the queue does not take.
func stall(t *testing.T, r *run, feed io.Writer, pool mpool.Mpool) {
	t.Helper()
	eventually(t, "both processes to attach", func() bool { return statsOf(t, pool).Peers == 3 })
	testenv.Must(t, syscall.Kill(r.consumer(), syscall.SIGSTOP))
	go func() { _, _ = feed.Write(make([]byte, 4<<20)) }() // It fails when the demo ends.
	eventually(t, "the backlog to reach its limit", func() bool {
		stats := statsOf(t, pool)
		return stats.LiveBytes > stats.CapacityBytes/2
	})
}

func TestASignalLeavesNoFileOrProcess(t *testing.T) {
	for situation, start := range situations {
		for _, c := range []struct {
			signal syscall.Signal
			sign   int // negative for the whole group, as a terminal sends it
		}{{syscall.SIGINT, -1}, {syscall.SIGHUP, -1}, {syscall.SIGTERM, 1}, {syscall.SIGTERM, -1}} {
			t.Run(fmt.Sprint(c.signal, " while ", situation), func(t *testing.T) {
				r := start(t)
				testenv.Must(t, syscall.Kill(c.sign*r.Process.Pid, c.signal))
				r.exits(exitSignal + int(c.signal)).leavesNothing()
			})
		}
	}
}

func TestTheConsumersDeathEndsTheProducer(t *testing.T) {
	for situation, start := range situations {
		t.Run(situation, func(t *testing.T) {
			r := start(t)
			testenv.Must(t, syscall.Kill(r.consumer(), syscall.SIGKILL))
			r.exits(exitFailure).says(`the consumer, process \d+, failed: signal: killed`).leavesNothing()
		})
	}
}

func TestTheConsumerCleansUpAfterAKilledProducer(t *testing.T) {
	r := situations["streaming"](t)
	pid := r.consumer()
	testenv.Must(t, r.Process.Kill())
	r.exits(-1)
	eventually(t, "the consumer to exit", func() bool {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return err != nil || strings.Contains(string(stat), ") Z ")
	})
	if left := r.files(); len(left) > 0 {
		t.Errorf("files left behind: %v", left)
	}
}

func TestAnInterruptedDemoLeavesNoBufferInAPoolThatLivesOn(t *testing.T) {
	pool, segments := openPool(t, config.Set("mpool_sm_name", "mine"))
	r, feed := fedDemo(t, segments, "--mca", "mpool_sm_name", "mine", "--mca", "mpool_sm_size", "1M")
	stall(t, r, feed, pool)
	testenv.Must(t, r.Process.Signal(syscall.SIGINT))
	r.exits(exitSignal + int(syscall.SIGINT))
	if live := statsOf(t, pool).LiveBuffers; live != 0 {
		t.Errorf("%d buffers are still live", live)
	}
}

func TestDemosKeepOutOfTheDefaultPoolAndEachOthers(t *testing.T) {
	// Sizes that differ would be an error in one segment.
	pool, segments := openPool(t)
	first, feed := fedDemo(t, segments, "--mca", "mpool_sm_size", "2M")
	data := randomBytes(5 << 20)
	file := writeFile(t, "input", data)

	second := mpoolctl(t, "demo", file)
	second.segments = segments
	second.exits(0).printsDigestOf(file)
	if peers := statsOf(t, pool).Peers; peers != 1 {
		t.Errorf("the default pool has %d peers", peers)
	}

	_, err := feed.Write(data)
	testenv.Must(t, err)
	testenv.Must(t, feed.Close())
	testenv.Must(t, pool.Finalize())
	first.exits(0).printsDigestOf(file).leavesNothing()
}
