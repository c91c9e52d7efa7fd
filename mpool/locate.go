package mpool

// Location is where a buffer lies in a file. Offset is not always a multiple of
// the page size, so round it down for mmap.
type Location struct {
	Path   string
	Offset int64
	Size   int
}

// LocatePool is a pool that supports [Locate].
type LocatePool interface {
	Mpool
	Locate(b Buffer) (Location, error)
}

// Locate tells a program that is not a peer where to map b. That program has no
// hold, so keep b until it has finished. If the file has no name, or has lost it, the
// path is under /proc and lasts until Finalize. A pool whose memory is in no file answers
// [errors.ErrUnsupported].
func Locate(p Mpool, b Buffer) (Location, error) {
	q, err := ability[LocatePool](p, "keeps its memory in no file: use the sm component")
	if err != nil {
		return Location{}, err
	}
	return q.Locate(b)
}
