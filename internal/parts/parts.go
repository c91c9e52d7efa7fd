// Package parts lets a built-in component find its own state behind a pool.
package parts

import "github.com/mcapool/mcapool/mpool"

// Parts are the base.Source and the base.Registrar that a pool was made of.
type Parts struct{ Source, Registrar any }

// A Holder is a pool that base.New made.
type Holder interface{ Parts() Parts }

// maxDecorators stops the search at a decorator that unwraps to itself.
const maxDecorators = 100

// Of sees through decorators, as package mpool does with code that it cannot
// share. It returns the zero Parts for a pool that base.New did not make.
func Of(p mpool.Mpool) Parts {
	for range maxDecorators {
		switch pool := p.(type) {
		case Holder:
			return pool.Parts()
		case interface{ Unwrap() mpool.Mpool }:
			p = pool.Unwrap()
		default:
			return Parts{}
		}
	}
	return Parts{}
}
