package hugepage_test

import (
	"errors"
	"syscall"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/internal/testenv/pages"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/hugepage"
	"github.com/mcapool/mcapool/mpool/mpooltest"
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
