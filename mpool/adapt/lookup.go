package adapt

import "github.com/mcapool/mcapool/mpool"

// lookupPool returns pool as one that can take back a bare slice. Settling that
// once spares each free the search for the ability.
func lookupPool(pool mpool.Mpool) (mpool.LookupPool, error) {
	if _, err := mpool.Lookup(pool, nil); err != nil {
		return nil, err
	}
	if p, ok := pool.(mpool.LookupPool); ok {
		return p, nil
	}
	return decorated{pool}, nil
}

// decorated is a pool whose Lookup lies behind Unwrap. Alloc and Free must still
// go through the decorator.
type decorated struct{ mpool.Mpool }

func (d decorated) Lookup(mem []byte) (mpool.Buffer, error) { return mpool.Lookup(d.Mpool, mem) }

func freeSlice(pool mpool.LookupPool, mem []byte) error {
	b, err := pool.Lookup(mem)
	if err != nil {
		return err
	}
	return pool.Free(b)
}
