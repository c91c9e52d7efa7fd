package mpool

import (
	"errors"
	"fmt"
)

// maxWrappers stops the search at a wrapper that unwraps to itself.
const maxWrappers = 100

// As returns the outermost pool that is a T, following the method Unwrap() Mpool. It
// is how a package reaches an ability of its own through wrappers.
func As[T any](p Mpool) (found T, ok bool) {
	for range maxWrappers {
		if found, ok = p.(T); ok {
			break
		}
		wrapper, wraps := p.(interface{ Unwrap() Mpool })
		if !wraps {
			break
		}
		p = wrapper.Unwrap()
	}
	return found, ok
}

var errNilPool = fmt.Errorf("%w: the pool is nil: check the error from Open", ErrInvalid)

func ability[T any](p Mpool, lack string) (T, error) {
	q, ok := As[T](p)
	switch {
	case p == nil:
		return q, errNilPool
	case !ok:
		return q, fmt.Errorf("mpool: %w: this pool %s", errors.ErrUnsupported, lack)
	}
	return q, nil
}
