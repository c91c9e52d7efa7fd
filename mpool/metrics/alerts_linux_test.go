package metrics_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/mpool/store"
)

// fires evaluates the manual's query for a question over two scrapes.
func fires(t *testing.T, question, earlier, later string) bool {
	t.Helper()
	manual, err := os.ReadFile("../../docs/metrics.md")
	testenv.Must(t, err)
	query := regexp.MustCompile(regexp.QuoteMeta(question) + " \\| `(?:(rate|min_over_time)\\()?(\\w+)(?:\\[\\dm\\]\\))? ([<>]) (\\d+)` ").FindStringSubmatch(string(manual))
	if query == nil {
		t.Fatalf("the manual has no simple query for %q", question)
	}
	number := func(text string) float64 {
		n, err := strconv.ParseFloat(text, 64)
		testenv.Must(t, err)
		return n
	}
	sample := func(page string) float64 {
		found := regexp.MustCompile(`\n` + query[2] + `\{.*\} (.*)`).FindStringSubmatch(page)
		if found == nil {
			t.Fatalf("no %s in:\n%s", query[2], page)
		}
		return number(found[1])
	}
	value := map[string]float64{"": sample(later), "rate": sample(later) - sample(earlier), "min_over_time": min(sample(earlier), sample(later))}[query[1]]
	return query[3] == "<" && value < number(query[4]) || query[3] == ">" && value > number(query[4])
}

// scrapeUntil returns the first page that has all the lines.
func scrapeUntil(t *testing.T, pool mpool.Mpool, lines ...string) string {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		page, all := scrape(t, map[string]mpool.Mpool{"p": pool}), true
		for _, line := range lines {
			all = all && strings.Contains(page, "\n"+line+"\n")
		}
		if all || time.Now().After(deadline) {
			wantLines(t, page, lines...)
			return page
		}
	}
}

func openShared(t *testing.T, dir, label string) mpool.Mpool {
	t.Helper()
	pool, err := sm.Open(sm.Options{Name: "p", Dir: dir, Size: 16 << 20, Label: label})
	testenv.Must(t, err)
	t.Cleanup(func() { _ = pool.Finalize() })
	return pool
}

func TestTheManualsAlertsFireForMixedSizesInAPoolThatIsHalfEmpty(t *testing.T) {
	for name, pool := range map[string]mpool.Mpool{"anon": openAnon(t, 16<<20), "sm": openShared(t, t.TempDir(), "")} {
		t.Run(name, func(t *testing.T) {
			atOnce := []string{"Might a buffer of 1 MiB be refused?", "Are allocations failing?", "Are producers held back?"}
			lasting := []string{"Is one stuck?"}
			if name == "sm" {
				lasting = append(lasting, "Who waits for room?")
			}
			want := func(firing bool, questions []string, earlier, later string) {
				t.Helper()
				for _, question := range questions {
					if fires(t, question, earlier, later) != firing {
						t.Errorf("%s Want %v in:\n%s", question, firing, later)
					}
				}
			}
			empty := scrapeUntil(t, pool)
			want(false, append(atOnce, lasting...), empty, empty)

			// Every other buffer of a nearly full pool is freed.
			random := rand.New(rand.NewPCG(1, 2))
			var held [2][]mpool.Buffer
			for i := 0; ; i++ {
				if stats, _ := mpool.StatsOf(pool); stats.LargestFreeRunBytes < 512<<10 {
					break
				}
				b, err := pool.Alloc(1+random.IntN(200<<10), 0)
				testenv.Must(t, err)
				held[i%2] = append(held[i%2], b)
			}
			free := func(buffers []mpool.Buffer) {
				for _, b := range buffers {
					testenv.Must(t, pool.Free(b))
				}
			}
			free(held[0])
			if stats, _ := mpool.StatsOf(pool); stats.LiveBytes > stats.CapacityBytes/2 || stats.Refusals != 0 {
				t.Fatalf("%+v", stats)
			}
			_, err := pool.Alloc(1<<20, 0)
			testenv.WantError(t, err, mpool.ErrNoMemory)
			served := make(chan mpool.Buffer, 1)
			go func() {
				b, _ := mpool.AllocContext(t.Context(), pool, 1<<20, 0)
				served <- b
			}()
			lines := []string{`mpool_waiters{pool="p"} 1`}
			if name == "sm" {
				lines = append(lines, fmt.Sprintf(`mpool_peer_wanted_bytes{peer="metrics.test",pool="p",uid="%d"} 1.048576e+06`, os.Geteuid()))
			}
			waiting := scrapeUntil(t, pool, lines...)
			want(true, atOnce, empty, waiting)
			want(true, lasting, waiting, scrapeUntil(t, pool))

			free(held[1])
			testenv.Must(t, pool.Free(<-served))
			over := scrapeUntil(t, pool, `mpool_waiters{pool="p"} 0`)
			want(false, append(atOnce, lasting[0]), waiting, over)
		})
	}
}

func TestPeersWithOneLabelMakeOneSeries(t *testing.T) {
	dir := t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	var calls sync.WaitGroup
	defer calls.Wait()
	defer cancel()
	getOrLoad := func(pool mpool.Mpool, name string, began func()) {
		s, err := store.Open(pool)
		testenv.Must(t, err)
		calls.Go(func() {
			_, _, _ = s.GetOrLoad(ctx, name, func() (mpool.Buffer, []byte, error) {
				began()
				<-ctx.Done()
				return mpool.Buffer{}, nil, ctx.Err()
			})
		})
	}
	loader, loading := openShared(t, dir, "loader"), make(chan struct{})
	for _, name := range []string{"secret1", "secret2"} {
		getOrLoad(loader, name, func() { loading <- struct{}{} })
		<-loading
	}
	for range 2 {
		worker := openShared(t, dir, `a "worker"`)
		_, err := worker.Alloc(1000, 0)
		testenv.Must(t, err)
		getOrLoad(worker, "secret1", func() {})
		getOrLoad(worker, "secret2", func() {})
		for i := range 2 * format.MaxWaits { // idle receivers must not hide the loads
			r, err := queue.OpenReceiver(worker, fmt.Sprint("q", i), queue.Options{})
			testenv.Must(t, err)
			calls.Go(func() { _, _ = r.Receive(ctx) })
		}
	}
	worker, uid := `peer="a \"worker\"",pool="p",`, fmt.Sprintf(`uid="%d"}`, os.Geteuid())
	page := scrapeUntil(t, loader,
		`mpool_peer_attached{peer="loader",pool="p",`+uid+` 1`,
		`mpool_peer_attached{`+worker+uid+` 2`,
		`mpool_peer_held_bytes{`+worker+uid+` 2000`,
		`mpool_peer_waiting{for="load",`+worker+`queue="",`+uid+` 2`,
		`mpool_peer_waiting{for="message",`+worker+`queue="q0",`+uid+` 2`)
	if strings.Contains(page, "secret") {
		t.Errorf("a name has become a label:\n%s", page)
	}
}
