package mpool

// TrimPool is a pool that supports [Trim].
type TrimPool interface {
	Mpool
	Trim() error
}

// Trim returns p's free pages to the system, and unpins memory that is pinned only
// for reuse. Pages that a [Registration] still covers stay, and a shared pool
// keeps all its pages while any peer has a registrar.
func Trim(p Mpool) error {
	q, err := ability[TrimPool](p, "cannot be trimmed")
	if err != nil {
		return err
	}
	return q.Trim()
}
