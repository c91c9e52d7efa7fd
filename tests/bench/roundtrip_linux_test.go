package bench

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
)

// BenchmarkRoundTrip sends a new block each way between two polling processes.
// The sender allocates and touches it; the receiver reads its ends and frees it.
// With subscribers=8, the second process takes the first block through that many queues.
func BenchmarkRoundTrip(b *testing.B) {
	iceoryx := iceoryxTrips().builder(b)
	for _, c := range []struct{ size, subscribers int }{{64, 1}, {1 << 20, 1}, {64 << 20, 1}, {1 << 20, 8}} {
		b.Run(fmt.Sprintf("subscribers=%d/size=%d", c.subscribers, c.size), func(b *testing.B) {
			const batch = 20_000
			needProcessors(b, 2)
			b.Run("pool=iceoryx", func(b *testing.B) {
				peer := iceoryx(b)
				startRouDi(b, c.size)
				peer.measure(b, 2, c.size, c.subscribers)
			})
			b.Run("pool=queue", func(b *testing.B) {
				here, there := startQueues(b, tripPool(b, c.size), "poll", c.size, c.subscribers)
				timeTrips(b, here, there, c.size, batch)
			})
			if c.subscribers == 1 {
				b.Run("pool=sm", func(b *testing.B) {
					here, there := startMailboxes(b, c.size)
					timeTrips(b, here, there, c.size, batch)
				})
			}
		})
	}
}

// tripBlocks is how many blocks either side's memory has room for.
const tripBlocks = 4

func startMailboxes(b *testing.B, size int) (talker, partner) {
	pool := tripPool(b, size)
	shared, err := pool.Alloc(int(unsafe.Sizeof([2]mailbox{})), int(unsafe.Sizeof(mailbox{})))
	must(b, err)
	b.Cleanup(func() { must(b, pool.Free(shared)) })
	clear(shared.Bytes())
	handle, err := mpool.Share(pool, shared)
	must(b, err)
	return newEndpoint(pool, shared, 0), startPartner(b, pool, "answer", size, handle.String())
}

// timeTrips works in batches, which keep the pool's creation from being repeated while b.N is sought.
func timeTrips(b *testing.B, here talker, there partner, size, batch int) {
	trips := func(n int) {
		must(b, there.begin(n))
		for range n {
			must(b, here.send(size))
			must(b, here.receive())
		}
		must(b, there.wait())
	}
	trips(100)
	for b.Loop() {
		trips(batch)
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*batch), "ns/op")
}

// answerer returns the second process's loop.
func answerer(pool mpool.Mpool, mailboxes string) (func(n, size int) error, error) {
	handle, err := mpool.ParseHandle(mailboxes)
	if err != nil {
		return nil, err
	}
	shared, err := mpool.Import(pool, handle)
	if err != nil {
		return nil, err
	}
	return answer(newEndpoint(pool, shared, 1)), nil
}

// A mailbox carries one handle at a time, in its binary form.
type mailbox struct {
	sent   atomic.Uint32
	length uint32
	handle [120]byte
}

type endpoint struct {
	pool           mpool.Mpool
	out, in        *mailbox
	sent, received uint32
}

func newEndpoint(pool mpool.Mpool, shared mpool.Buffer, side int) *endpoint {
	boxes := (*[2]mailbox)(unsafe.Pointer(unsafe.SliceData(shared.Bytes())))
	return &endpoint{pool: pool, out: &boxes[side], in: &boxes[1-side]}
}

func (e *endpoint) send(size int) error {
	buffer, err := e.pool.Alloc(size, 0)
	if err != nil {
		return err
	}
	touch(buffer.Bytes())
	handle, err := mpool.Transfer(e.pool, buffer)
	if err != nil {
		return err
	}
	encoded, err := handle.AppendBinary(e.out.handle[:0])
	e.out.length = uint32(len(encoded))
	e.sent++
	e.out.sent.Store(e.sent)
	return err
}

func (e *endpoint) receive() error {
	for polls := int64(0); e.in.sent.Load() == e.received; polls++ {
		if polls == 1<<34 { // several seconds
			return errors.New("the other process does not answer")
		}
	}
	e.received++
	var handle mpool.Handle
	if err := handle.UnmarshalBinary(e.in.handle[:e.in.length]); err != nil {
		return err
	}
	buffer, err := mpool.Import(e.pool, handle)
	if err != nil {
		return err
	}
	if err := checkEnds(buffer.Bytes()); err != nil {
		return err
	}
	return e.pool.Free(buffer)
}

func iceoryxTrips() program {
	flags := []string{"-liceoryx_binding_c"}
	versions, _ := filepath.Glob("/usr/include/iceoryx/v*") // only a bad pattern fails
	for _, dir := range versions {
		flags = append(flags, "-I"+dir)
	}
	return program{
		source: "iceoryx.c", pkg: "libiceoryx-binding-c-dev", header: "iceoryx_binding_c/api.h", compiler: "gcc",
		flags: flags, least: 20_000,
	}
}

// startRouDi runs iceoryx's daemon until b ends. A machine can have only one, so
// if another is running, this one exits and b fails before any client starts.
func startRouDi(b *testing.B, size int) {
	b.Helper()
	config := filepath.Join(b.TempDir(), "roudi.toml")
	text := fmt.Sprintf("[general]\nversion = 1\n[[segment]]\n[[segment.mempool]]\nsize = %d\ncount = %d\n", size, tripBlocks)
	cmd := exec.Command(testenv.Program(b, "iox-roudi", "iceoryx"), "--config-file", config, "--monitoring-mode", "off")
	// SIGTERM lets it remove its segments, socket and locks.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	output, err := cmd.StdoutPipe()
	cmd.Stderr = cmd.Stdout
	if err := errors.Join(err, os.WriteFile(config, []byte(text), 0o600), cmd.Start()); err != nil {
		b.Fatal(err)
	}
	stop := func() { _ = cmd.Process.Signal(syscall.SIGTERM) } // Wait reports an early exit
	b.Cleanup(func() {
		stop()
		if err := cmd.Wait(); err != nil {
			b.Errorf("iox-roudi: %v", err)
		}
	})
	defer time.AfterFunc(30*time.Second, stop).Stop()
	var said strings.Builder
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if strings.Contains(lines.Text(), "RouDi is ready") {
			return
		}
		fmt.Fprintln(&said, lines.Text())
	}
	b.Fatalf("iox-roudi did not start:\n%s", &said)
}
