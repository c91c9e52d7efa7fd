// Package anon is the default component: private memory outside the Go heap.
//
// Importing it registers the component "anon".
package anon

import (
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

// Options configure a pool. The zero value is a pool without a limit.
type Options struct {
	// Size caps the pool, in bytes. 0 means no limit.
	Size int

	// Pool holds the choices that every component has.
	Pool base.Options
}

// Open returns a new pool. It takes pages from the system as it needs them.
func Open(options Options) (mpool.Mpool, error) {
	if err := sys.Mappable(); err != nil {
		return nil, err
	}
	return base.New(base.Anonymous(), base.Spec{Size: options.Size, SizeParameter: "anon.size"}, options.Pool)
}
