package metrics_test

import (
	"strings"
	"testing"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/store"
)

func TestAPeerThatUsesNoNameReportsTheStore(t *testing.T) {
	dir := t.TempDir()
	pool, watcher := openPeer(t, dir), map[string]mpool.Mpool{"p": openPeer(t, dir)}
	want := func(names, bytes, loads string) {
		t.Helper()
		page := scrape(t, watcher)
		wantLines(t, page, `mpool_store_names{pool="p"} `+names, `mpool_store_bytes{pool="p"} `+bytes,
			`mpool_store_loads{pool="p"} `+loads, `mpool_store_max_names{pool="p"} 896`)
		if strings.Contains(page, "secret") {
			t.Errorf("a name is shown:\n%s", page)
		}
	}
	before := must(mpool.StatsOf(pool)).MetadataBytes
	if want("0", "0", "0"); must(mpool.StatsOf(pool)).MetadataBytes != before {
		t.Error("a scrape has added the names' area")
	}

	s, b := must(store.Open(pool)), must(pool.Alloc(100, 0))
	testenv.Must(t, s.Put("secret 1", b, nil))
	_, _, err := s.GetOrLoad(t.Context(), "secret 2", func() (mpool.Buffer, []byte, error) {
		want("1", "100", "1")
		return b, nil, nil
	})
	testenv.Must(t, err)
	testenv.Must(t, pool.Free(b))
	want("2", "200", "0")
	testenv.Must(t, s.Delete("secret 1"))
	want("1", "100", "0")
}

func TestADamagedListOfNamesIsNotCounted(t *testing.T) {
	pool := openPeer(t, t.TempDir())
	testenv.Must(t, must(store.Open(pool)).Put("a", mpool.Buffer{}, nil))
	access := must(heap.AccessTo(pool, "names"))
	link := &must(access.EnterNames(false)).Entry[0].Link
	link.Store(link.Load().To(format.FirstEntry + 5000))
	access.Exit()
	page := scrape(t, map[string]mpool.Mpool{"p": pool})
	if wantLines(t, page, `mpool_up{pool="p"} 0`); strings.Contains(page, "mpool_store") {
		t.Error(page)
	}
}
