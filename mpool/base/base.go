// Package base builds pools, for the authors of components.
//
// A pool is three independent choices: a [Source] of pages, an [Allocator] that
// cuts them up, and a [Registrar] that pins them. A component supplies what is
// special about it and calls [New].
package base

import (
	"errors"
	"fmt"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/mpool"
)

// New returns a pool of source's memory. The pool owns source from then on, even
// if New fails.
func New(source Source, spec Spec, options Options) (mpool.Mpool, error) {
	if source == nil {
		return nil, fmt.Errorf("%w: the source is nil", mpool.ErrInvalid)
	}
	p, err := build(source, spec, options)
	if err != nil {
		return nil, errors.Join(err, core.CloseIfCloser(source))
	}
	return p, nil
}

// SourceOf returns the source that p was made of, through any wrappers, or nil if
// [New] did not make it. A component finds its own state behind a pool by it.
func SourceOf(p mpool.Mpool) Source {
	source, _ := configOf(p).Source.(Source)
	return source
}

// RegistrarOf is [SourceOf] for the registrar that p's Register uses.
func RegistrarOf(p mpool.Mpool) Registrar {
	registrar, _ := configOf(p).Registrar.(Registrar)
	return registrar
}

func configOf(p mpool.Mpool) core.Config {
	if pool, ok := mpool.As[interface{ Core() *core.Pool }](p); ok {
		return pool.Core().Config
	}
	return core.Config{}
}
