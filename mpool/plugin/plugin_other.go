//go:build !linux

package plugin

import (
	"fmt"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/registry/component"
)

var errNeedsLinux = fmt.Errorf("%w: plugins need Linux", mpool.ErrUnavailable)

func serve(Plugin) error                { return errNeedsLinux }
func open(Options) (mpool.Mpool, error) { return nil, errNeedsLinux }

func load(Options, string) (component.Component, func(), error) {
	return component.Component{}, nil, errNeedsLinux
}
