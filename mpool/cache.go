package mpool

// CachePool is a pool that supports [Cache] and [Uncache].
type CachePool interface {
	Mpool
	Cache(mem []byte) error
	Uncache(mem []byte) error
}

const noCache = "has no registration cache"

// Cache is the caller's promise that mem stays mapped, and as writable as it is, until
// [Uncache] or Finalize. Pins within it then outlast Deregister and serve later calls
// of Register, so a remote key to it also works until its pin is evicted or its buffer
// is freed. A range that is empty, or overlaps one given before, is [ErrInvalid].
func Cache(p Mpool, mem []byte) error {
	q, err := ability[CachePool](p, noCache)
	if err != nil {
		return err
	}
	return q.Cache(mem)
}

// Uncache withdraws a range that was given to [Cache]. Its idle pins end at
// once, and the others with their last Deregister. Any other range is [ErrInvalid].
func Uncache(p Mpool, mem []byte) error {
	q, err := ability[CachePool](p, noCache)
	if err != nil {
		return err
	}
	return q.Uncache(mem)
}
