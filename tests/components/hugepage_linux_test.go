package components

import (
	"testing"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/hugepage"
	"github.com/mcapool/mcapool/registry"
)

func TestBadParametersDoNotFallThroughToTheNextComponent(t *testing.T) {
	for _, c := range []struct{ key, value, want string }{
		{"mpool_hugepage_page_size", "3M", "hugepage.page_size is 3 MiB"},
		{"mpool_hugepage_size", "2T", "hugepage.size is 2 TiB"},
	} {
		cfg, err := config.Load(config.Set("mpool", "hugepage,anon"), config.Set(c.key, c.value))
		if err != nil {
			t.Fatal(err)
		}
		_, err = registry.Open(cfg, "")
		testenv.WantError(t, err, mpool.ErrInvalid, c.want)
	}
}

func TestTooFewPagesAtOpenLetTheNextComponentRun(t *testing.T) {
	_, err := hugepage.Open(hugepage.Options{Size: 1 << 40})
	testenv.WantError(t, err, mpool.ErrNoMemory, " free of ", "sysctl -w vm.nr_hugepages=", "hugepage.size is 1 TiB")

	cfg, err := config.Load(config.Set("mpool", "hugepage,anon"), config.Set("mpool_hugepage_size", "1T"))
	if err != nil {
		t.Fatal(err)
	}
	var last string
	p, err := registry.Open(cfg, "", registry.WithTrace(func(component string, _ error) { last = component }))
	if err != nil || last != "anon" {
		t.Fatalf("opened %s (error: %v), want anon", last, err)
	}
	if err := p.Finalize(); err != nil {
		t.Error(err)
	}
}
