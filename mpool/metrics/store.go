package metrics

import (
	"errors"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/mpool"
)

func storeFigures(u format.NameUsage, limit int) []figure {
	return []figure{
		{"mpool_store_names", u.Stored.Buffers, "Names that have a buffer."},
		{"mpool_store_bytes", u.Stored.Bytes, "The sizes of their buffers. One with two names counts twice."},
		{"mpool_store_loads", u.Loading, "Names that GetOrLoad is loading."},
		{"mpool_store_max_names", int64(limit), "The most names and loads that the pool can have."},
	}
}

// readStore returns no figures if the pool is not shared.
func readStore(pool mpool.Mpool) ([]figure, error) {
	access, err := heap.AccessTo(pool, "names")
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	usage, limit, err := access.NameUsage()
	return storeFigures(usage, limit), err
}
