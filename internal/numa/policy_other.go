//go:build !linux

package numa

import (
	"fmt"
	"runtime"

	"github.com/mcapool/mcapool/mpool"
)

var errNotLinux = fmt.Errorf("%w: numa_policy and numa_nodes need Linux, and this is %s", mpool.ErrUnavailable, runtime.GOOS)

// Allowed is unavailable.
func Allowed() ([]int, error) { return nil, errNotLinux }

func (Placement) probe() error { return errNotLinux }

// Apply is unavailable.
func (Placement) Apply([]byte) error { return errNotLinux }

// Move is unavailable.
func (Placement) Move([]byte, int) error { return errNotLinux }
