package plugin

import (
	"errors"
	"fmt"
	"math"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// classify makes a provider's failure to make or pin a region match
// mpool.ErrNoMemory if a smaller region may succeed, so that the host asks for one.
func classify(err error) error {
	if sys.Shortage(err) || errors.Is(err, unix.EFBIG) {
		return shortage{err}
	}
	return err
}

// shortage makes an error match mpool.ErrNoMemory without changing its text.
type shortage struct{ error }

func (shortage) Is(target error) bool { return target == mpool.ErrNoMemory }
func (s shortage) Unwrap() error      { return s.error }

// withRemedy names the limit that a provider has met, which the errno does not.
func withRemedy(err error) error {
	var limit unix.Rlimit
	switch {
	case errors.Is(err, mpool.ErrUnavailable): // the provider has worded it
		return err
	case errors.Is(err, unix.EMFILE):
		return fmt.Errorf("%w: the plugin keeps a file open for each region: raise ulimit -n", err)
	case !errors.Is(err, unix.EFBIG):
		return err
	case unix.Getrlimit(unix.RLIMIT_FSIZE, &limit) == nil && limit.Cur < math.MaxInt:
		return fmt.Errorf("%w: a buffer must fit in one file, which ulimit -f (RLIMIT_FSIZE) limits to %s: raise that", err, quantity.Bytes(int(limit.Cur)))
	}
	return fmt.Errorf("%w: a buffer must fit in one file: use a file system that allows larger ones", err)
}
