//go:build !linux

package segment

import (
	"fmt"
	"runtime"

	"github.com/mcapool/mcapool/mpool"
)

var errNeedsLinux = fmt.Errorf("%w: raw segments need Linux, and this is %s", mpool.ErrUnavailable, runtime.GOOS)

func (*mapping) create(Options) error      { return errNeedsLinux }
func open(Descriptor) (*mapping, error)    { return nil, errNeedsLinux }
func (*mapping) removeName() error         { return errNeedsLinux }
func (*mapping) lostName() bool            { return false }
func (location) empty() bool               { return true }
func checkAdoptable([]byte, Options) error { return errNeedsLinux }
func (*mapping) share([]byte) error        { return errNeedsLinux }
func (*mapping) unshare([]byte) error      { return errNeedsLinux }
