package main

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/mcapool/mcapool/mpool"
)

// column tells another process where an array lies. It covers the flat types:
// a nested one would need its children too.
type column struct {
	Name    string
	Type    string
	Length  int
	Offset  int               // in elements, for a batch that was sliced
	Buffers []*mpool.Location // in Arrow's order; nil where one is absent
}

// layout locates a batch whose buffers all came from pool.
func layout(pool mpool.Mpool, batch arrow.RecordBatch) ([]column, error) {
	var columns []column
	for i, array := range batch.Columns() {
		data := array.Data()
		c := column{Name: batch.ColumnName(i), Type: data.DataType().Name(), Length: data.Len(), Offset: data.Offset()}
		for _, buffer := range data.Buffers() {
			if buffer == nil || buffer.Len() == 0 {
				c.Buffers = append(c.Buffers, nil)
				continue
			}
			held, err := mpool.Lookup(pool, buffer.Bytes())
			if err != nil {
				return nil, err
			}
			location, err := mpool.Locate(pool, held)
			if err != nil {
				return nil, err
			}
			c.Buffers = append(c.Buffers, &location)
		}
		columns = append(columns, c)
	}
	return columns, nil
}
