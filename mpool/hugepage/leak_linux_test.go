package hugepage_test

import (
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/internal/testenv/pages"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/hugepage"
)

func TestGuestALeakKeepsOneHugePage(t *testing.T) {
	pages.InGuest(t)
	for _, transparent := range []bool{false, true} {
		free := pages.Free(t, 0, 1)
		p, err := hugepage.Open(hugepage.Options{Transparent: transparent})
		testenv.Must(t, err)
		large, err := p.Alloc(3*pages.Huge, 0)
		testenv.Must(t, err)
		leak, err := p.Alloc(64, 0)
		testenv.Must(t, err)
		testenv.Must(t, p.Free(large))
		testenv.WantError(t, p.Finalize(), mpool.ErrLeak)
		leak.Bytes()[0] = 1
		if mapped, taken := pages.Smaps(t, leak.Bytes(), "Size"), free-pages.Free(t, 0, 1); mapped != pages.Huge || taken > 1 {
			t.Errorf("transparent is %v: %d bytes stay mapped, and %d huge pages taken", transparent, mapped, taken)
		}
	}
}
