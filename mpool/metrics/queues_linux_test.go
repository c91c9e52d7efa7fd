package metrics_test

import (
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func openPeer(t *testing.T, dir string) mpool.Mpool {
	t.Helper()
	pool := must(sm.Open(sm.Options{Name: "p", Dir: dir, Size: 1 << 20}))
	t.Cleanup(func() { testenv.Must(t, pool.Finalize()) })
	return pool
}

func TestAPeerThatUsesNoQueueReportsThemAll(t *testing.T) {
	dir := t.TempDir()
	pool, watcher := openPeer(t, dir), map[string]mpool.Mpool{"p": openPeer(t, dir)}
	wantLines(t, scrape(t, watcher), `mpool_unrouted_messages_total{pool="p"} 0`)

	testenv.Must(t, must(queue.OpenTopic(pool, "unheard")).TrySend(mpool.Buffer{}, nil))
	s := must(queue.OpenSender(pool, `a"b`, queue.Options{Depth: 7, DropOldest: true}))
	for range 13 {
		testenv.Must(t, s.TrySend(must(pool.Alloc(100, 0)), nil))
	}
	must(queue.OpenReceiver(pool, "idle", queue.Options{}))
	r := must(queue.OpenReceiver(pool, `a"b`, queue.Options{}))
	for range 8 {
		m := must(r.TryReceive())
		testenv.Must(t, pool.Free(m.Buffer))
		testenv.Must(t, m.Nack())
	}
	for range 2 {
		testenv.Must(t, pool.Free(must(r.TryReceive()).Buffer))
	}
	time.Sleep(10 * time.Millisecond)

	page := scrape(t, watcher)
	const labels = `{pool="p",queue="a\"b"} `
	for name, value := range map[string]string{
		"depth": "7", "waiting_messages": "5", "waiting_bytes": "500", "unacknowledged_messages": "2",
		"senders": "1", "receivers": "1", "drops_total": "6", "redeliveries_total": "3",
	} {
		wantLines(t, page, "mpool_queue_"+name+labels+value)
	}
	wantLines(t, page, `mpool_unrouted_messages_total{pool="p"} 1`, `mpool_queue_senders{pool="p",queue="idle"} 0`,
		`mpool_queue_oldest_age_seconds{pool="p",queue="idle"} 0`, "# TYPE mpool_queue_drops_total counter")
	if !regexp.MustCompile(regexp.QuoteMeta("oldest_age_seconds"+labels) + `0*\.?0*[1-9]`).MatchString(page) {
		t.Errorf("the oldest message has no age:\n%s", page)
	}
	manual := string(must(os.ReadFile("../../docs/metrics.md")))
	for _, match := range regexp.MustCompile(`# TYPE (\w+)`).FindAllStringSubmatch(page, -1) {
		if !strings.Contains(manual, "`"+strings.TrimPrefix(match[1], "mpool_")+"`") {
			t.Errorf("the manual lacks %s", match[1])
		}
	}

	testenv.Must(t, queue.Delete(pool, `a"b`))
	if page := scrape(t, watcher); strings.Contains(page, labels) {
		t.Errorf("a deleted queue has series:\n%s", page)
	}
}

func TestMetadataBytesIncludeTheQueues(t *testing.T) {
	pool := openPeer(t, t.TempDir())
	before := must(mpool.StatsOf(pool)).MetadataBytes
	must(queue.OpenReceiver(pool, "jobs", queue.Options{}))
	if grown := must(mpool.StatsOf(pool)).MetadataBytes - before; grown < queue.MaxUnacknowledged*queue.MaxHeader || grown > 8<<20 {
		t.Errorf("a receiver has added %d bytes", grown)
	}
}

func TestFinalizeMayOverlapScrapesOfQueues(t *testing.T) {
	for range 20 {
		pool := openPeer(t, t.TempDir())
		must(queue.OpenSender(pool, "jobs", queue.Options{}))
		var finalizer sync.WaitGroup
		finalizer.Go(func() { _ = pool.Finalize() })
		page := scrape(t, map[string]mpool.Mpool{"p": pool})
		if finalizer.Wait(); strings.Contains(page, `mpool_up{pool="p"} 1`) != strings.Contains(page, `queue="jobs"`) {
			t.Fatalf("a pool is reported in part:\n%s", page)
		}
	}
}
