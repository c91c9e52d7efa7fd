package hugepage_test

import (
	"errors"
	"syscall"
	"testing"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/internal/testenv/pages"
	"github.com/mcapool/mcapool/mpool"
	_ "github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/hugepage"
	"github.com/mcapool/mcapool/mpool/mpooltest"
	"github.com/mcapool/mcapool/registry"
)

func open(t *testing.T, options hugepage.Options) mpool.Mpool {
	t.Helper()
	p, err := hugepage.Open(options)
	if options.Transparent && errors.Is(err, mpool.ErrUnavailable) {
		testenv.Missing(t, "%v", err)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := p.Finalize(); err != nil {
			t.Error(err)
		}
	})
	return p
}

// alloc returns a buffer that is freed when the test ends.
func alloc(t *testing.T, p mpool.Mpool, size int) []byte {
	t.Helper()
	b, err := p.Alloc(size, pages.Huge)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := p.Free(b); err != nil {
			t.Error(err)
		}
	})
	return b.Bytes()
}

func TestTransparentConformance(t *testing.T) {
	mpooltest.Run(t, mpooltest.Config{Open: func(t *testing.T, size int) mpool.Mpool {
		t.Helper()
		return open(t, hugepage.Options{Size: size, Transparent: true})
	}})
}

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

func TestAnUnreadableDefaultPageSizeIsNotBlamedOnTheUser(t *testing.T) {
	testenv.WithPrivateMounts(t, func() {
		if err := syscall.Mount("/dev/null", "/proc/meminfo", "", syscall.MS_BIND, ""); err != nil {
			t.Fatal(err)
		}
		if _, err := hugepage.Open(hugepage.Options{}); !errors.Is(err, mpool.ErrUnavailable) {
			t.Errorf("Open: %v", err)
		}
	})
}
