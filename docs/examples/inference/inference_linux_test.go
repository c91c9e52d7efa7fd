package inference

import (
	"encoding/binary"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
)

var (
	kills = flag.Int("kills", 24, "how many times to kill a stage")
	seed  = flag.Uint64("seed", 1, "the seed of the kills and the requests")
)

const patience = 30 * time.Second

func TestNothingIsLostWrongOrLeakedWhenStagesAreKilledAtRandom(t *testing.T) {
	testenv.Long(t)
	testenv.Namespaces(t)
	dir, segments := install(t)
	r := rand.New(rand.NewPCG(*seed, 0))
	tensors := newCorpus(r)

	var stages []*stage
	start := func(args ...string) *stage {
		s := &stage{dir: dir, segments: segments, user: uint32(group + 1 + len(stages)), args: args}
		stages = append(stages, s)
		s.start(t)
		t.Cleanup(func() { s.kill(t) })
		return s
	}
	server, camera := start("./server", "-listen", "127.0.0.1:0"), start("./camera")
	recorder, preview := start(python, "recorder.py"), start(python, "preview.py")
	start(python, "worker.py")
	start(python, "worker.py")

	var load *clients
	var servers int
	var answers int64
	connect := func() {
		await(t, "the server's address", func() bool { return len(server.stdout.lines()) > servers })
		load = startClients(t, server.stdout.lines()[servers], tensors, r.Uint64())
		servers++
	}
	killServer := func() int64 {
		load.doomed.Store(true)
		load.stop()
		server.kill(t)
		return load.wait()
	}
	connect()
	defer killServer()

	var order []int
	for range *kills {
		if len(order) == 0 {
			order = r.Perm(len(stages))
		}
		s := stages[order[0]]
		order = order[1:]
		time.Sleep(time.Duration(r.Int64N(int64(200 * time.Millisecond))))
		if s != server {
			s.kill(t)
			s.start(t)
			continue
		}
		if r.IntN(4) > 0 { // or else this kill would excuse every request that an earlier one lost
			load.awaitAnswers(t)
		}
		answers += killServer()
		server.start(t)
		connect()
	}
	load.awaitAnswers(t)
	checkOddRequests(t, load)
	load.stop()
	answers += load.wait()

	// The test joins only now, so that the stages have had to recover each other.
	pool, err := sm.Open(sm.Options{Name: "inference", Dir: segments, Group: strconv.Itoa(group), AttachOnly: true})
	testenv.Must(t, err)
	await(t, "the preview to show frames and drop others", func() bool {
		return queues(t, pool)["preview"].Drops > 0 && len(preview.stdout.lines()) > 0
	})
	camera.kill(t)
	await(t, "the living stages to hold nothing", func() bool {
		stats, err := mpool.StatsOf(pool)
		testenv.Must(t, err)
		for name, q := range queues(t, pool) {
			if strings.HasPrefix(name, "reply-") || q.Waiting+q.Unacknowledged > 0 {
				return false
			}
		}
		return stats.LiveBuffers == 0 && stats.LiveBytes == 0 && stats.TransitBuffers == 0
	})
	repeated := queues(t, pool)["requests"].Redeliveries
	for _, s := range stages {
		s.kill(t)
	}

	sent, recorded, shown := camera.stdout.lines(), frames(t, recorder), frames(t, preview)
	if missed := slices.DeleteFunc(slices.Clone(sent), func(frame string) bool { return recorded[frame] }); len(missed) > 0 {
		t.Errorf("the recorder missed %d of %d frames, first %s", len(missed), len(sent), missed[0])
	}
	if len(shown) >= len(sent) {
		t.Errorf("the preview showed %d frames of %d, want fewer", len(shown), len(sent))
	}
	checkNothingIsLeft(t, pool, segments)
	t.Logf("%d kills: %d right answers, %d requests delivered again; %d frames sent, %d recorded, %d shown",
		*kills, answers, repeated, len(sent), len(recorded), len(shown))
}

func checkOddRequests(t *testing.T, load *clients) {
	for size, want := range map[int]int{0: http.StatusBadRequest, 5: http.StatusBadRequest, 4 * smallest: http.StatusOK} {
		status, body, err := load.post(make([]byte, size))
		if err != nil || status != want || status == http.StatusOK && len(body) > 0 {
			t.Errorf("%d zeros got status %d and %.100q (error: %v), want %d and no element", size, status, body, err, want)
		}
	}
}

// frames returns the frames that a stage has printed, and checks their contents.
func frames(t *testing.T, s *stage) map[string]bool {
	seen, pixels := map[string]bool{}, make([]byte, 640*480)
	for _, line := range s.stdout.lines() {
		var stamp uint64
		var sum uint32
		_, err := fmt.Sscan(line, &stamp, &sum)
		for i := range len(pixels) / 8 {
			binary.NativeEndian.PutUint64(pixels[8*i:], stamp+uint64(i))
		}
		if want := crc32.ChecksumIEEE(pixels); err != nil || sum != want {
			t.Fatalf("%v printed %q (error: %v), want the checksum %d", s.args, line, err, want)
		}
		seen[fmt.Sprint(stamp)] = true
	}
	return seen
}

func checkNothingIsLeft(t *testing.T, pool mpool.Mpool, segments string) {
	testenv.Must(t, queue.Delete(pool, "recorder"))
	stats, err := mpool.StatsOf(pool)
	testenv.Must(t, err)
	all, err := pool.Alloc(int(stats.CapacityBytes), 0)
	testenv.Must(t, err)
	testenv.Must(t, pool.Free(all))
	testenv.Must(t, pool.Finalize())
	if left, err := os.ReadDir(segments); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v (error: %v)", left, err)
	}
}

func queues(t *testing.T, pool mpool.Mpool) map[string]queue.Stats {
	list, err := queue.List(pool)
	testenv.Must(t, err)
	byName := map[string]queue.Stats{}
	for _, q := range list {
		byName[q.Name] = q
	}
	return byName
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if t.Failed() || time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
