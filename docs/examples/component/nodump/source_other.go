//go:build !linux

package nodump

import (
	"fmt"
	"runtime"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

func newSource(Fork) (base.Source, error) { return nil, available() }

func available() error {
	return fmt.Errorf("%w: nodump needs Linux, and this is %s", mpool.ErrUnavailable, runtime.GOOS)
}
