// Package nodump is a component for secrets: private memory that the kernel
// leaves out of core dumps.
//
// Importing it registers the component "nodump". It runs on Linux.
package nodump

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

// Fork says what a child of fork(2) gets of the pool's memory.
type Fork string

// The child gets a copy, zeros or no mapping.
const (
	Copy Fork = "copy"
	Wipe Fork = "wipe"
	Omit Fork = "omit"
)

// Options configure a pool. The zero value is a pool without a limit.
type Options struct {
	// Size caps the pool, in bytes. 0 means no limit.
	Size int

	// Fork is Copy if empty.
	Fork Fork

	// Pool holds the choices that every component has.
	Pool base.Options
}

// Open returns a new pool. It takes pages from the system as it needs them.
func Open(options Options) (mpool.Mpool, error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	source, err := newSource(options.Fork)
	if err != nil {
		return nil, err
	}
	return base.New(source, options.spec(), options.Pool)
}

func (o Options) spec() base.Spec {
	return base.Spec{Size: o.Size, SizeParameter: "nodump.size", ZeroPages: true}
}

func (o Options) validate() (err error) {
	if fork := cmp.Or(o.Fork, Copy); fork != Copy && fork != Wipe && fork != Omit {
		err = fmt.Errorf("%w: nodump.fork is %q: use %s, %s or %s", mpool.ErrInvalid, fork, Copy, Wipe, Omit)
	}
	return errors.Join(err, base.Validate(o.spec(), o.Pool))
}
