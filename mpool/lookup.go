package mpool

import "errors"

// LookupPool is a pool that supports [Lookup].
type LookupPool interface {
	Mpool
	Lookup(mem []byte) (Buffer, error)
}

// Lookup returns the held buffer that starts where mem does, for APIs that hand
// back only the slice. The slice may have been shortened; one without capacity
// yields the zero Buffer. A slice has no generation, so if its block was freed
// and allocated again, the result is the new buffer. To free it, [FreeSlice] is faster.
//
// The error is [ErrInvalid] if no buffer of p starts there. Memory that was freed
// or transferred is [ErrStale], or ErrInvalid once the pool has unmapped it or cut it into other blocks.
func Lookup(p Mpool, mem []byte) (Buffer, error) {
	q, err := ability[LookupPool](p, "cannot find a buffer by its slice")
	if err != nil {
		return Buffer{}, err
	}
	return q.Lookup(mem)
}

// FreeSlicePool is a pool that has a faster way to [FreeSlice].
type FreeSlicePool interface {
	Mpool
	FreeSlice(mem []byte) error
}

// FreeSlice is [Lookup] and Free in one call, with their errors. It is for APIs that hand
// back only the slice. A slice has no generation, so if its block was freed and allocated
// again, FreeSlice frees the new buffer.
//
// A wrapper that is no [FreeSlicePool] sees a call of its Free.
func FreeSlice(p Mpool, mem []byte) error {
	if q, ok := p.(FreeSlicePool); ok {
		return q.FreeSlice(mem)
	}
	return lookupAndFree(p, mem)
}

// lookupAndFree looks again if another call ends the hold first, since a peer may have
// several holds on one block.
func lookupAndFree(p Mpool, mem []byte) error {
	b, err := Lookup(p, mem)
	if err != nil {
		return err
	}
	for {
		if err = p.Free(b); !errors.Is(err, ErrStale) {
			return err
		}
		next, lookupErr := Lookup(p, mem)
		if lookupErr != nil || next == b {
			return err
		}
		b = next
	}
}
