package arrow

import (
	"context"
	"errors"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/adapt"
)

const rows = 1 << 20 // 8 MiB of int64

// double adds 0, 1, 2 and so on to themselves. The operand and the result are in mem.
func double(ctx context.Context, mem memory.Allocator) (compute.Datum, error) {
	builder := array.NewInt64Builder(mem)
	defer builder.Release()
	builder.Resize(rows)
	for i := range int64(rows) {
		builder.UnsafeAppend(i)
	}
	numbers := builder.NewArray()
	defer numbers.Release()
	operand := compute.NewDatumWithoutOwning(numbers)
	return compute.Add(compute.WithAllocator(ctx, mem), compute.ArithmeticOptions{}, operand, operand)
}

func TestComputeOnAFullPoolGivesTheRightAnswerFromTheGoHeap(t *testing.T) {
	for _, kind := range []string{"anon", "direct", "sm"} {
		pool := open(t, kind, 12<<20)
		mem, err := adapt.NewArrowAllocator(pool)
		testenv.Must(t, err)
		result, err := double(t.Context(), mem)
		testenv.Must(t, err)
		sums := result.(*compute.ArrayDatum).MakeArray().(*array.Int64)
		for i := range rows {
			if sums.Value(i) != int64(2*i) {
				t.Fatalf("%s: row %d is %d", kind, i, sums.Value(i))
			}
		}
		sums.Release()
		result.Release()
		testenv.WantError(t, mem.Err(), mpool.ErrNoMemory)
		if mem.Fallbacks() != 1 || errors.Is(mem.Err(), mpool.ErrInvalid) {
			t.Errorf("%s: %d fallbacks, want 1 (%v)", kind, mem.Fallbacks(), mem.Err())
		}
		testenv.Must(t, pool.Finalize())
	}
}

// This fails before arrow-go 18.8.0, whose compute returns no error when it is cancelled.
func TestAFallbackCanCancelTheComputationAndLeaksNothing(t *testing.T) {
	pool := open(t, "anon", 12<<20)
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	mem, err := adapt.NewArrowAllocatorWith(pool, adapt.ArrowOptions{OnFallback: cancel})
	testenv.Must(t, err)
	_, err = double(ctx, mem)
	testenv.WantError(t, err, mpool.ErrNoMemory)
	testenv.WantError(t, context.Cause(ctx), adapt.ErrFallback)
	testenv.Must(t, pool.Finalize())
}
