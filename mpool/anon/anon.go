// Package anon is the default component: private memory outside the Go heap.
//
// Importing it registers the component "anon".
package anon

import (
	"cmp"
	"time"

	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

// Options configure a pool. The zero value is a pool without a limit.
type Options struct {
	// Size caps the pool, in bytes. 0 means no limit.
	Size int

	// ReleaseAfter is how long pages stay unused before they go back to the
	// system. 0 means one second, and a negative value leaves it to mpool.Trim.
	ReleaseAfter time.Duration

	// Pool holds the choices that every component has.
	Pool base.Options
}

// Open returns a new pool. It takes pages from the system as it needs them.
func Open(options Options) (mpool.Mpool, error) {
	if err := sys.Mappable(); err != nil {
		return nil, err
	}
	spec := base.Spec{Size: options.Size, SizeParameter: "anon.size", ZeroPages: true, ReleaseAfter: max(cmp.Or(options.ReleaseAfter, time.Second), 0)}
	return base.New(base.Anonymous(), spec, options.Pool)
}
