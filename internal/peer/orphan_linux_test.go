package peer_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

const mib, longEnough = 1 << 20, 5*time.Minute + 2*time.Second

type orders struct {
	Options sm.Options
	Size    int
}

// TestSender is the child of killedSender.
func TestSender(t *testing.T) {
	if testenv.Role() != "sender" {
		return
	}
	var o orders
	testenv.Must(t, json.Unmarshal([]byte(flag.Arg(0)), &o))
	fmt.Print(send(t, join(t, o.Options), o.Size))
	testenv.Must(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
}

func killedSender(t *testing.T, o sm.Options, size int) mpool.Handle {
	t.Helper()
	text, err := json.Marshal(orders{o, size})
	testenv.Must(t, err)
	out, _ := testenv.Child(t, "sender", "-test.run=^TestSender$", string(text)).Output()
	h, err := mpool.ParseHandle(string(out))
	testenv.Must(t, err)
	return h
}

func join(t *testing.T, o sm.Options) mpool.Mpool {
	t.Helper()
	pool, err := sm.Open(o)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = pool.Finalize() })
	return pool
}

func alloc(t *testing.T, pool mpool.Mpool, size int) mpool.Buffer {
	t.Helper()
	b, err := pool.Alloc(size, 0)
	testenv.Must(t, err)
	return b
}

func send(t *testing.T, pool mpool.Mpool, size int) mpool.Handle {
	t.Helper()
	h, err := mpool.Transfer(pool, alloc(t, pool, size))
	testenv.Must(t, err)
	return h
}

func wantRefusal(t *testing.T, pool mpool.Mpool, size int) {
	t.Helper()
	_, err := pool.Alloc(size, 0)
	testenv.WantError(t, err, mpool.ErrNoMemory)
}

// wantExpired checks that of the handles, just those at the given indexes are stale.
func wantExpired(t *testing.T, pool mpool.Mpool, handles []mpool.Handle, want ...int) {
	t.Helper()
	var got []int
	for i, h := range handles {
		if _, err := mpool.Import(pool, h); errors.Is(err, mpool.ErrStale) {
			got = append(got, i)
		} else {
			testenv.Must(t, err)
		}
	}
	if stats, err := mpool.StatsOf(pool); err != nil || !slices.Equal(got, want) || stats.TransitExpiries != int64(len(want)) {
		t.Errorf("%v expired and %d were counted (error: %v), want %v", got, stats.TransitExpiries, err, want)
	}
}

// fullOfOrphans returns a peer of a default pool that four killed senders have filled.
func fullOfOrphans(t *testing.T, creator, sender sm.Options) (pool mpool.Mpool, handles []mpool.Handle) {
	t.Helper()
	creator.Dir = t.TempDir()
	creator.Name, sender.Name, sender.Dir = "pool", "pool", creator.Dir
	pool = join(t, creator)
	for range 4 {
		handles = append(handles, killedSender(t, sender, 8*mib))
	}
	return pool, handles
}

func TestAFullPoolTakesBackOnlyTheOldestOrphansThatItNeeds(t *testing.T) {
	for size, expired := range map[int][]int{64: {0}, 8 * mib: {0}, 9 * mib: {0, 1}, 32 * mib: {0, 1, 2, 3}} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			pool, handles := fullOfOrphans(t, sm.Options{}, sm.Options{})
			advance(t, 4*time.Minute)
			wantRefusal(t, pool, size)
			advance(t, longEnough-4*time.Minute)
			alloc(t, pool, size)
			wantExpired(t, pool, handles, expired...)
		})
	}
}

func TestAnImportShowsThatTheBacklogIsBeingWorked(t *testing.T) {
	pool, handles := fullOfOrphans(t, sm.Options{}, sm.Options{})
	advance(t, 4*time.Minute)
	_, err := mpool.Import(pool, handles[0])
	testenv.Must(t, err)
	advance(t, 4*time.Minute)
	wantRefusal(t, pool, mib)
	advance(t, 2*time.Minute)
	alloc(t, pool, mib)
	wantExpired(t, pool, handles[1:], 0)
}

func TestOrphansThatWouldNotMakeRoomStay(t *testing.T) {
	o := sm.Options{Name: "pool", Dir: t.TempDir()}
	pool := join(t, o)
	handles := []mpool.Handle{killedSender(t, o, 8*mib)}
	alloc(t, pool, 8*mib)
	handles = append(handles, killedSender(t, o, 8*mib), killedSender(t, o, 8*mib))
	advance(t, longEnough)
	wantRefusal(t, pool, 24*mib)
	alloc(t, pool, 16*mib)
	wantExpired(t, pool, handles, 1, 2)
}

func TestASmallOrphanMakesRoomForItsLike(t *testing.T) {
	o := sm.Options{Name: "pool", Dir: t.TempDir(), Size: 64 << 10}
	pool := join(t, o)
	handles := []mpool.Handle{killedSender(t, o, 16<<10), killedSender(t, o, 16<<10)}
	alloc(t, pool, 16<<10)
	alloc(t, pool, 16<<10)
	advance(t, longEnough)
	wantRefusal(t, pool, 32<<10)
	alloc(t, pool, 16<<10)
	wantExpired(t, pool, handles, 0)
}

func TestPersistAndTransitTTLKeepOrphans(t *testing.T) {
	for name, o := range map[string][2]sm.Options{
		"persist":             {{Persist: true}, {}},
		"the creator's never": {{TransitTTL: sm.Never}, {}},
		"the sender's never":  {{}, {TransitTTL: sm.Never}},
		"a long time":         {{}, {TransitTTL: time.Hour}},
	} {
		t.Run(name, func(t *testing.T) {
			pool, handles := fullOfOrphans(t, o[0], o[1])
			advance(t, longEnough)
			wantRefusal(t, pool, mib)
			wantExpired(t, pool, handles)
		})
	}
}

func TestTransfersOfASenderThatLivesOrHasLeftAreNoOrphans(t *testing.T) {
	o := sm.Options{Name: "pool", Dir: t.TempDir()}
	pool, leaver := join(t, o), join(t, o)
	handles := []mpool.Handle{send(t, pool, 8*mib), send(t, leaver, 8*mib)}
	testenv.Must(t, leaver.Finalize())
	handles = append(handles, killedSender(t, o, 16*mib)) // in the slot that the leaver had
	advance(t, longEnough)
	alloc(t, pool, 16*mib)
	wantRefusal(t, pool, mib)
	wantExpired(t, pool, handles, 2)
}

func TestEveryKindOfExpiryIsCounted(t *testing.T) {
	pool := join(t, sm.Options{Name: "pool", Dir: t.TempDir(), TransitTTL: time.Minute})
	handles := []mpool.Handle{send(t, pool, 100), send(t, pool, 100)}
	advance(t, 2*time.Minute)
	_, err := mpool.Import(pool, handles[0])
	testenv.WantError(t, err, mpool.ErrStale)
	_, err = mpool.StatsOf(pool)
	testenv.Must(t, err)
	wantExpired(t, pool, handles, 0, 1)
}

// advance moves this process's wall clock on, until the test ends.
func advance(t *testing.T, by time.Duration) {
	t.Helper()
	now, milli := format.Now, format.UnixMilli
	format.Now = func() time.Time { return now().Add(by) }
	format.UnixMilli = func() int64 { return milli() + by.Milliseconds() }
	t.Cleanup(func() { format.Now, format.UnixMilli = now, milli })
}
