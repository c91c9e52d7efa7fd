//go:build !linux

package sm

import (
	"fmt"
	"os/exec"
	"runtime"

	"github.com/mcapool/mcapool/mpool"
)

func available() error {
	return fmt.Errorf("%w: shared pools need Linux, and this is %s", mpool.ErrUnavailable, runtime.GOOS)
}

func (Options) check() error { return nil }

func open(Options, string) (mpool.Mpool, error) { return nil, available() }
func inherit() (mpool.Mpool, error)             { return nil, available() }
func resize(mpool.Mpool, int) error             { return available() }
func export(mpool.Mpool, *exec.Cmd) error       { return available() }
