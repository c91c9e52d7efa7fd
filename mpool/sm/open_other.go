//go:build !linux

package sm

import (
	"fmt"
	"os/exec"
	"runtime"

	"github.com/mcapool/mcapool/mpool"
)

var errNotLinux = fmt.Errorf("%w: shared pools need Linux, and this is %s", mpool.ErrUnavailable, runtime.GOOS)

func (Options) available() error { return errNotLinux }
func (Options) check() error     { return nil }

func open(Options, string) (mpool.Mpool, error) { return nil, errNotLinux }
func inherit() (mpool.Mpool, error)             { return nil, errNotLinux }
func resize(mpool.Mpool, int) error             { return errNotLinux }
func export(mpool.Mpool, *exec.Cmd) error       { return errNotLinux }
