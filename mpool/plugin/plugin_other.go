package plugin

import (
	"fmt"

	"github.com/mcapool/mcapool/mpool"
)

var errNeedsLinux = fmt.Errorf("%w: plugins need Linux", mpool.ErrUnavailable)

func serve(Plugin) error                { return errNeedsLinux }
func open(Options) (mpool.Mpool, error) { return nil, errNeedsLinux }
