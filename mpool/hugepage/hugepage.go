// Package hugepage is the component for private memory in huge pages.
//
// Importing it registers the component "hugepage". It runs on Linux.
package hugepage

import (
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

// Options configure a pool. The zero value takes explicit huge pages of the
// system's default size, for as long as there are any.
type Options struct {
	// Size caps the pool, in bytes, rounded up to whole pages. 0 means no limit.
	Size int

	// PageSize is one of the machine's huge page sizes, or 0 for its default.
	PageSize int

	// Transparent asks for transparent huge pages. Nobody has to reserve those,
	// but the kernel gives small pages when it finds no huge one.
	Transparent bool

	// Pool holds the choices that every component has.
	Pool base.Options
}

// Open returns a new pool, which takes pages as it needs them. If no explicit
// pages are free, or fewer than Size, the error matches both mpool.ErrNoMemory
// and mpool.ErrUnavailable.
func Open(options Options) (mpool.Mpool, error) {
	source, pageSize, err := newSource(options)
	if err == nil {
		err = tryPage(source)
	}
	if err != nil {
		return nil, err
	}
	return base.New(source, base.Spec{Size: options.Size, SizeParameter: "hugepage.size", PageSize: pageSize, ZeroPages: true}, options.Pool)
}
