//go:build !linux

package hugepage

import (
	"fmt"
	"runtime"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

func newSource(Options) (base.Pager, int, error) {
	return nil, 0, fmt.Errorf("%w: huge pages need Linux, and this is %s", mpool.ErrUnavailable, runtime.GOOS)
}

func tryPage(base.Pager) error { return nil }
