package mpool

// CopyPool is a pool that supports [Copy] and [IsOpaque].
type CopyPool interface {
	Mpool
	Copy(dst, src []byte) error
	Opaque() bool
}

// IsOpaque reports whether p's memory is of a kind that the CPU cannot touch, as a GPU's is.
// Its buffers' slices then only name addresses: reach their contents with [Copy].
func IsOpaque(p Mpool) bool {
	q, ok := As[CopyPool](p)
	return ok && q.Opaque()
}

// Copy is the built-in copy for any pool's memory, even if it is opaque. Each slice is part of
// a buffer that the caller holds in p, or ordinary memory. In an opaque pool, slices that
// overlap are [ErrInvalid], and a copy that fails may have changed dst.
func Copy(p Mpool, dst, src []byte) error {
	q, err := ability[CopyPool](p, "cannot copy")
	if err != nil {
		return err
	}
	return q.Copy(dst, src)
}
