package arrow_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/adapt"
	"github.com/mcapool/mcapool/mpool/sm"
)

func Example() {
	pool, err := sm.Open(sm.Options{Backing: sm.Memfd, Size: 1 << 20})
	if err != nil {
		log.Fatal(err)
	}
	allocator, err := adapt.NewArrowAllocator(pool)
	if err != nil {
		log.Fatal(err)
	}
	builder := array.NewInt64Builder(allocator)
	defer builder.Release()
	builder.AppendValues([]int64{1, 2, 3}, nil)
	ids := builder.NewArray()

	buffer, err := mpool.Lookup(pool, ids.Data().Buffers()[1].Bytes())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(ids, len(buffer.Bytes()))

	ids.Release()
	if err := pool.Finalize(); err != nil {
		log.Fatal(err)
	}
	// Output: [1 2 3] 64
}

func Example_cancel() {
	pool, err := sm.Open(sm.Options{Backing: sm.Memfd, Size: 1 << 20})
	if err != nil {
		log.Fatal(err)
	}
	builder := array.NewInt64Builder(memory.DefaultAllocator)
	builder.AppendEmptyValues(1 << 20)
	column := compute.NewDatum(builder.NewArray())

	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	allocator, err := adapt.NewArrowAllocatorWith(pool, adapt.ArrowOptions{OnFallback: cancel})
	if err != nil {
		log.Fatal(err)
	}
	_, err = compute.Add(compute.WithAllocator(ctx, allocator), compute.ArithmeticOptions{}, column, column)
	fmt.Println(errors.Is(err, adapt.ErrFallback), allocator.Fallbacks(), pool.Finalize())
	// Output: true 1 <nil>
}
