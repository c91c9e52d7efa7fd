package metrics_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/metrics"
	"github.com/mcapool/mcapool/mpool/sm"
)

func TestMain(m *testing.M) {
	if testenv.Role() != "holder" {
		os.Exit(m.Run())
	}
	pool, err := sm.Inherit()
	if err != nil {
		log.Fatal(err)
	}
	if _, err := pool.Alloc(1000, 0); err != nil {
		log.Fatal(err)
	}
	fmt.Println("holding")
	_, _ = io.Copy(io.Discard, os.Stdin)
	log.Fatal("not killed; Finalize says: ", pool.Finalize())
}

func openAnon(t *testing.T, size int) mpool.Mpool {
	t.Helper()
	pool, err := anon.Open(anon.Options{Size: size})
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, pool.Finalize()) })
	return pool
}

// scrape returns the page that Prometheus would fetch, which must pass promlint.
func scrape(t *testing.T, pools map[string]mpool.Mpool) string {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	for name, pool := range pools {
		testenv.Must(t, registry.Register(metrics.NewCollector(name, pool)))
	}
	response := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest("GET", "/", nil))
	page := response.Body.String()
	if response.Code != http.StatusOK {
		t.Fatalf("status %d: %s", response.Code, page)
	}
	if problems, err := promlint.New(strings.NewReader(page)).Lint(); err != nil || len(problems) > 0 {
		t.Fatalf("promlint found %v (error: %v) in:\n%s", problems, err, page)
	}
	return page
}

func wantLines(t *testing.T, page string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(page, "\n"+line+"\n") {
			t.Errorf("no line %s in:\n%s", line, page)
		}
	}
}

type fixedStats struct {
	mpool.Mpool
	stats mpool.Stats
}

func (p fixedStats) Stats() (mpool.Stats, error) { return p.stats, nil }

func TestEveryFieldOfStatsIsADocumentedMetric(t *testing.T) {
	names := map[string]string{
		"LiveBuffers": "live_buffers", "LiveBytes": "live_bytes", "CommittedBytes": "committed_bytes",
		"PinnedBytes": "pinned_bytes", "CapacityBytes": "capacity_bytes", "Peers": "peers",
		"Refusals": "refusals_total", "Recoveries": "recoveries_total", "CacheHits": "cache_hits_total",
		"CacheMisses": "cache_misses_total", "CacheEvictions": "cache_evictions_total",
		"TransitBuffers": "transit_buffers", "TransitBytes": "transit_bytes", "Waits": "waits_total",
		"TransitExpiries": "transit_expiries_total", "Unlinked": "unlinked", "MetadataBytes": "metadata_bytes",
		"LargestFreeRunBytes": "largest_free_run_bytes", "Waiters": "waiters", "ProfileFailing": "profile_failing",
	}
	manual, err := os.ReadFile("../../docs/metrics.md")
	testenv.Must(t, err)
	var pool fixedStats
	var want []string
	fields := reflect.ValueOf(&pool.stats).Elem()
	for i := range fields.NumField() {
		field := fields.Type().Field(i).Name
		if !strings.Contains(string(manual), "`"+names[field]+"`") {
			t.Errorf("the manual has no metric for Stats.%s", field)
		}
		value := 100 + i
		if fields.Field(i).Kind() == reflect.Bool {
			fields.Field(i).SetBool(true)
			value = 1
		} else {
			fields.Field(i).SetInt(int64(value))
		}
		want = append(want, fmt.Sprintf(`mpool_%s{pool="p"} %d`, names[field], value))
	}
	wantLines(t, scrape(t, map[string]mpool.Mpool{"p": pool}), want...)
}

func TestEachPoolReportsItsOwnUsageAndRefusals(t *testing.T) {
	full, unlimited := openAnon(t, 64<<10), openAnon(t, 0)
	b, err := full.Alloc(64<<10, 0)
	testenv.Must(t, err)
	if _, err := full.Alloc(64, 0); !errors.Is(err, mpool.ErrNoMemory) {
		t.Fatalf("got %v, want ErrNoMemory", err)
	}
	page := scrape(t, map[string]mpool.Mpool{"full": full, "unlimited": unlimited})
	testenv.Must(t, full.Free(b))
	wantLines(t, page,
		`mpool_up{pool="full"} 1`,
		`mpool_live_bytes{pool="full"} 65536`,
		`mpool_capacity_bytes{pool="full"} 65536`,
		`mpool_largest_free_run_bytes{pool="full"} 0`,
		`mpool_refusals_total{pool="full"} 1`,
		`mpool_live_bytes{pool="unlimited"} 0`,
		`mpool_refusals_total{pool="unlimited"} 0`)
	if strings.Contains(page, `mpool_capacity_bytes{pool="unlimited"}`) || strings.Contains(page, `run_bytes{pool="unlimited"}`) {
		t.Errorf("a pool without a limit has a capacity:\n%s", page)
	}
}

func TestAKilledPeerShowsAsARecovery(t *testing.T) {
	pool, err := sm.Open(sm.Options{Backing: sm.Memfd, Size: 1 << 20})
	testenv.Must(t, err)
	defer func() { testenv.Must(t, pool.Finalize()) }()
	holder := testenv.Child(t, "holder")
	testenv.Must(t, sm.Export(pool, holder))
	_, err = holder.StdinPipe()
	testenv.Must(t, err)
	out, err := holder.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, holder.Start())
	_, err = bufio.NewReader(out).ReadString('\n')
	testenv.Must(t, err)

	pools := map[string]mpool.Mpool{"p": pool}
	wantLines(t, scrape(t, pools),
		`mpool_peers{pool="p"} 2`, `mpool_live_bytes{pool="p"} 1000`, `mpool_recoveries_total{pool="p"} 0`)
	testenv.Must(t, holder.Process.Kill())
	_ = holder.Wait() // reports the signal
	wantLines(t, scrape(t, pools),
		`mpool_peers{pool="p"} 1`, `mpool_live_bytes{pool="p"} 0`, `mpool_recoveries_total{pool="p"} 1`)
}

func TestAPoolThatCannotBeReadIsDownAndTheScrapeGoesOn(t *testing.T) {
	finalized, live := openAnon(t, 0), openAnon(t, 0)
	testenv.Must(t, finalized.Finalize())
	for name, pool := range map[string]mpool.Mpool{
		"finalized": finalized, "nil": nil, "without statistics": struct{ mpool.Mpool }{live},
	} {
		page := scrape(t, map[string]mpool.Mpool{"down": pool, "live": live})
		wantLines(t, page, `mpool_up{pool="down"} 0`, `mpool_up{pool="live"} 1`)
		if strings.Count(page, `pool="down"`) != 1 {
			t.Errorf("a pool that is %s has figures:\n%s", name, page)
		}
	}
}

func TestFinalizeMayOverlapScrapes(t *testing.T) {
	for range 20 {
		pool := openAnon(t, 0)
		var finalizer sync.WaitGroup
		finalizer.Go(func() { _ = pool.Finalize() })
		scrape(t, map[string]mpool.Mpool{"p": pool})
		finalizer.Wait()
	}
}

func TestAnyNameMakesALabelOfItsOwn(t *testing.T) {
	pool := openAnon(t, 0)
	pools := map[string]mpool.Mpool{}
	var want []string
	for name, label := range map[string]string{
		"":             `default`,
		"größe/帧 a.b":  `größe/帧 a.b`,
		"a\"} 1\nb{\\": `a\"} 1\nb{\\`,
		"\xff":         `\"\\xff\"`,
		"\xfe":         `\"\\xfe\"`,
	} {
		pools[name] = pool
		want = append(want, `mpool_up{pool="`+label+`"} 1`)
	}
	wantLines(t, scrape(t, pools), want...)
}

func TestANameInUseIsRefusedUntilItIsUnregistered(t *testing.T) {
	registry := prometheus.NewRegistry()
	first, second := metrics.NewCollector("p", openAnon(t, 0)), metrics.NewCollector("p", openAnon(t, 0))
	testenv.Must(t, registry.Register(first))
	if err := registry.Register(second); !errors.As(err, new(prometheus.AlreadyRegisteredError)) {
		t.Errorf("got %v, want AlreadyRegisteredError", err)
	}
	registry.Unregister(first)
	testenv.Must(t, registry.Register(second))
}
