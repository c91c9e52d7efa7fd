package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/mpool/store"
)

const (
	waiter     = "waiter"
	loadedName = "weights\x1b[2J"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return v
}

// waitForEverything waits in each way until its standard input ends, and then stays attached.
func waitForEverything() {
	pool := must(sm.Inherit())
	ctx, cancel := context.WithCancel(context.Background())
	full, busy := must(queue.OpenSender(pool, "full", queue.Options{Depth: 1})), must(queue.OpenSender(pool, "busy", queue.Options{}))
	empty, slow := must(queue.OpenReceiver(pool, "empty", queue.Options{})), must(queue.OpenReceiver(pool, "busy", queue.Options{}))
	for range queue.MaxUnacknowledged {
		must(0, busy.TrySend(mpool.Buffer{}, nil))
		must(slow.TryReceive())
	}
	must(0, full.TrySend(mpool.Buffer{}, nil))
	var waits sync.WaitGroup
	waits.Go(func() { _, _ = mpool.AllocContext(ctx, pool, 1<<20, 0) })
	waits.Go(func() { _, _ = mpool.AllocContext(ctx, pool, 2<<20, 0) })
	waits.Go(func() { _ = full.Send(ctx, mpool.Buffer{}, nil) })
	waits.Go(func() { _, _ = slow.Receive(ctx) })
	waits.Go(func() { _, _ = empty.Receive(ctx) })
	waits.Go(func() {
		_, _, err := must(store.Open(pool)).GetOrLoad(ctx, loadedName, func() (mpool.Buffer, []byte, error) { return mpool.Buffer{}, nil, nil })
		fmt.Println(err)
	})
	_, _ = os.Stdin.Read(make([]byte, 1))
	cancel()
	waits.Wait()
	fmt.Println("done")
	time.Sleep(patience)
	os.Exit(1)
}

// fullAndLoading returns a pool that is full, and whose first peer is loading a name.
func fullAndLoading(t *testing.T) (pool mpool.Mpool, dir string) {
	t.Helper()
	dir = t.TempDir()
	pool = must(sm.Open(sm.Options{Name: "p", Dir: dir, Size: 4 << 20, Label: "größe"}))
	t.Cleanup(func() { _ = pool.Finalize() })
	must(pool.Alloc(4<<20, 0))
	loading := make(chan struct{})
	go must(store.Open(pool)).GetOrLoad(t.Context(), loadedName, func() (mpool.Buffer, []byte, error) { //nolint:errcheck // it ends with the test
		close(loading)
		<-t.Context().Done()
		return mpool.Buffer{}, nil, t.Context().Err()
	})
	<-loading
	return pool, dir
}

func waitsOfSecondPeer(dir string) []format.Wait {
	if peers := must(shmfile.Inspect(dir, "p", false)).Peers; len(peers) > 1 {
		return peers[1].Waits
	}
	return nil
}

func startWaiter(t *testing.T, cmd *exec.Cmd, pool mpool.Mpool, dir string) (giveUp func() error) {
	t.Helper()
	testenv.Must(t, sm.Export(pool, cmd))
	stdin := must(cmd.StdinPipe())
	testenv.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has ended, which kills it
	eventually(t, "all its waits", func() bool {
		waits := waitsOfSecondPeer(dir)
		return len(waits) == 5 && waits[0].Wanted.Buffers == 2
	})
	return stdin.Close
}

func TestPeersAndTopShowWhoWaitsForWhat(t *testing.T) {
	pool, dir := fullAndLoading(t)
	var out output
	child := testenv.Child(t, waiter)
	child.Env, child.Stdout = append(child.Env, "MPOOL_SM_LABEL=stage 2"), &out
	giveUp := startWaiter(t, child, pool, dir)

	const waits = `room for 3 MiB in 2 buffers, room in queue full, its own Ack in queue busy, the load of weights\\x1b\[2J, a message from queue empty$`
	in(t, dir, "peers", "p").exits(0).says(`^0 .* größe +-$`, `^1 +\d+ +alive .* stage 2 +`+waits)
	in(t, dir, "top", "p").exits(0).says(`^0 .* größe$`, `WAITS FOR\n1 +stage 2 +`+waits)
	want := []waitJSON{
		{For: "room", Buffers: 2, Bytes: 3 << 20}, {For: "queue_room", Queue: "full"}, {For: "ack", Queue: "busy"},
		{For: "load", Name: loadedName}, {For: "message", Queue: "empty"},
	}
	for _, got := range [][]peerJSON{
		decoded[[]peerJSON](t, in(t, dir, "peers", "p", "--json").exits(0)),
		decoded[topJSON](t, in(t, dir, "top", "p", "--json").exits(0)).Peers,
	} {
		if !reflect.DeepEqual(got[1].Waits, want) || got[1].Label != "stage 2" || len(got[0].Waits) != 0 {
			t.Errorf("got %+v", got)
		}
	}
	report := must(shmfile.Survey(dir, "p", 512, true))
	for height := 18; height < 30; height++ {
		if lines := pageFor(80, height).lines("p", report); len(lines) > height {
			t.Errorf("a terminal of %d lines gets:\n%s", height, strings.Join(lines, "\n"))
		}
	}

	testenv.Must(t, giveUp())
	eventually(t, "the waits to end", func() bool { return strings.Contains(out.String(), "done") })
	if left := slices.DeleteFunc(waitsOfSecondPeer(dir), func(w format.Wait) bool { return w.Kind == format.ForRoom }); len(left) > 0 {
		t.Errorf("calls that have returned are shown: %+v", left)
	}
	eventually(t, "its place in line to end", func() bool { return len(waitsOfSecondPeer(dir)) == 0 })
	if want := fmt.Sprintf(`waiting for peer "größe" (process %d) to load`, os.Getpid()); !strings.Contains(out.String(), want) {
		t.Errorf("GetOrLoad did not say %s:\n%s", want, &out)
	}
}

func TestAStoppedOrDeadPeerIsNotShownAsWaiting(t *testing.T) {
	pool, dir := fullAndLoading(t)
	child := testenv.Child(t, waiter)
	child.Args[0] = "/bin/odd\x1b[2J"
	startWaiter(t, child, pool, dir)
	testenv.Must(t, child.Process.Signal(syscall.SIGSTOP))
	eventually(t, "the leases to end", func() bool { return len(waitsOfSecondPeer(dir)) == 0 })
	testenv.Must(t, child.Process.Signal(syscall.SIGCONT))
	eventually(t, "the waits to be back", func() bool { return len(waitsOfSecondPeer(dir)) == 5 })

	testenv.Must(t, child.Process.Kill())
	_ = child.Wait() // reports the signal
	in(t, dir, "peers", "p").exits(0).says(`^1 +\d+ +dead .* odd\?\[2J +-$`)
	next := must(sm.Open(sm.Options{Name: "p", Dir: dir, Label: "next"}))
	testenv.Must(t, next.Finalize()) // which has recovered the slot
	next = must(sm.Open(sm.Options{Name: "p", Dir: dir, Label: "new"}))
	in(t, dir, "peers", "p").exits(0).says(`^1 +\d+ +alive .* new +-$`)
	testenv.Must(t, next.Finalize())
}

// Python waits in slices, so that it can answer Ctrl-C.
func TestAWaitThatIsResumedIsShownAgainAtOnce(t *testing.T) {
	_, dir := fullAndLoading(t)
	second := must(sm.Open(sm.Options{Name: "p", Dir: dir}))
	defer func() { testenv.Must(t, second.Finalize()) }()
	peer := must(heap.AccessTo(second, "waits")).Peer
	peer.ChangeWait(0, format.BudgetWait)
	shownOnce := func() bool {
		peer.ShowWaits()
		peer.ChangeWait(format.BudgetWait, 0)
		if left := waitsOfSecondPeer(dir); len(left) > 0 {
			t.Fatalf("a call that has returned is shown: %+v", left)
		}
		peer.ChangeWait(0, format.BudgetWait)
		return len(waitsOfSecondPeer(dir)) == 1
	}
	eventually(t, "the wait to be shown without a poll", shownOnce) // the lease may end first on a busy machine
}
