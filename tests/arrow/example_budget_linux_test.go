package arrow_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/adapt"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/budget"
)

// query passes each batch of a Parquet file to visit, within a budget of 4 MiB.
func query(ctx context.Context, pool mpool.Mpool, name string, data []byte, visit func(arrow.RecordBatch)) (err error) {
	part, err := budget.New(pool, name, 4<<20)
	if err != nil {
		return err
	}
	// The reader leaves some buffers to the collector, and a query that fails leaves what it kept.
	defer func() { err = errors.Join(err, part.FreeAll(), part.Finalize()) }()

	// Arrow cannot be refused, so the request that is too much comes from the Go heap, and cancels the query.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	mem, err := adapt.NewArrowAllocatorWith(part, adapt.ArrowOptions{OnFallback: cancel})
	if err != nil {
		return err
	}
	source, err := file.NewParquetReader(bytes.NewReader(data), file.WithReadProps(parquet.NewReaderProperties(mem)))
	if err != nil {
		return err
	}
	reader, err := pqarrow.NewFileReader(source, pqarrow.ArrowReadProperties{Parallel: true, BatchSize: 8192}, mem)
	if err != nil {
		return err
	}
	batches, err := reader.GetRecordReader(ctx, nil, nil)
	if err != nil {
		return err
	}
	defer batches.Release()
	for ctx.Err() == nil && batches.Next() { // Next ignores ctx, so this check keeps the excess to one batch
		visit(batches.RecordBatch())
	}
	return errors.Join(context.Cause(ctx), batches.Err())
}

// Three queries add up a column of a 12 MiB table, while a fourth tries to keep all of it.
func Example_budgets() {
	pool, err := anon.Open(anon.Options{Size: 24 << 20})
	if err != nil {
		log.Fatal(err)
	}
	data := multiples(1<<19, "once", "twice", "thrice")

	var queries sync.WaitGroup
	var sums [3]int64
	var errs [4]error
	for i := range sums {
		queries.Go(func() {
			errs[i] = query(context.Background(), pool, fmt.Sprint("sum ", i), data, func(batch arrow.RecordBatch) {
				for _, n := range batch.Column(i).(*array.Int64).Int64Values() {
					sums[i] += n
				}
			})
		})
	}
	queries.Go(func() { errs[3] = query(context.Background(), pool, "greedy", data, arrow.RecordBatch.Retain) })
	queries.Wait()

	fmt.Println(sums, errs[:3])
	fmt.Println(errors.Is(errs[3], mpool.ErrNoMemory), strings.Contains(errs[3].Error(), `budget "greedy"`))
	fmt.Println(pool.Finalize())
	// Output:
	// [137438691328 274877382656 412316073984] [<nil> <nil> <nil>]
	// true true
	// <nil>
}

// multiples returns a Parquet file whose columns have 1, 2 and so on times the row's number.
func multiples(rows int, names ...string) []byte {
	var fields []arrow.Field
	var columns [][]arrow.Array
	builder := array.NewInt64Builder(memory.DefaultAllocator)
	for i, name := range names {
		for row := range rows {
			builder.Append(int64((i + 1) * row))
		}
		fields = append(fields, arrow.Field{Name: name, Type: builder.Type()})
		columns = append(columns, []arrow.Array{builder.NewArray()})
	}
	var out bytes.Buffer
	table := array.NewTableFromSlice(arrow.NewSchema(fields, nil), columns)
	if err := pqarrow.WriteTable(table, &out, 1<<15, parquet.NewWriterProperties(parquet.WithDictionaryDefault(false)), pqarrow.DefaultWriterProps()); err != nil {
		log.Fatal(err)
	}
	return out.Bytes()
}
