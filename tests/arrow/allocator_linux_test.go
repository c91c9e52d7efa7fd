package arrow

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/adapt"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/sm"
)

func open(tb testing.TB, kind string, size int) (pool mpool.Mpool) {
	tb.Helper()
	var err error
	switch kind {
	case "anon":
		pool, err = anon.Open(anon.Options{Size: size})
	case "direct": // unmaps what is freed, so a use after free faults
		pool, err = anon.Open(anon.Options{Size: size, Pool: base.Options{Allocator: base.Direct}})
	case "sm":
		pool, err = sm.Open(sm.Options{Size: size, Backing: sm.Memfd})
	}
	testenv.Must(tb, err)
	return pool
}

// allocator fails the test if Arrow leaks or misplaces any of pool's memory.
func allocator(tb testing.TB, pool mpool.Mpool) *adapt.ArrowAllocator {
	tb.Helper()
	a, err := adapt.NewArrowAllocator(pool)
	testenv.Must(tb, err)
	tb.Cleanup(func() { testenv.Must(tb, errors.Join(a.Err(), pool.Finalize())) })
	return a
}

// soil leaves ones in all of a pool's free memory.
func soil(t *testing.T, pool mpool.Mpool, size int) {
	t.Helper()
	b, err := pool.Alloc(size, 0)
	testenv.Must(t, err)
	copy(b.Bytes(), bytes.Repeat([]byte{0xff}, size))
	testenv.Must(t, pool.Free(b))
}

var schema = arrow.NewSchema([]arrow.Field{
	{Name: "int", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
	{Name: "bool", Type: arrow.FixedWidthTypes.Boolean, Nullable: true},
	{Name: "string", Type: arrow.BinaryTypes.String, Nullable: true},
	{Name: "view", Type: arrow.BinaryTypes.StringView, Nullable: true},
	{Name: "list", Type: arrow.ListOf(arrow.PrimitiveTypes.Float32), Nullable: true},
	{Name: "dictionary", Nullable: true, Type: &arrow.DictionaryType{
		IndexType: arrow.PrimitiveTypes.Int16, ValueType: arrow.BinaryTypes.String,
	}},
}, nil)

// build appends row by row, so that every buffer is reallocated many times.
func build(t *testing.T, mem memory.Allocator, rows int) arrow.RecordBatch {
	t.Helper()
	builder := array.NewRecordBuilder(mem, schema)
	defer builder.Release()
	for row := range rows {
		text := strings.Repeat("x", row%40)
		values := []string{fmt.Sprint(row), fmt.Sprint(row%3 == 0), text, text, fmt.Sprintf("[%d, 0.5]", row), text}
		for i, value := range values {
			if (row+i)%7 == 6 {
				builder.Field(i).AppendNull()
			} else {
				testenv.Must(t, builder.Field(i).AppendValueFromString(value))
			}
		}
	}
	return builder.NewRecordBatch()
}

func roundTrip(t *testing.T, mem memory.Allocator, batch arrow.RecordBatch, options ...ipc.Option) arrow.RecordBatch {
	t.Helper()
	var stream bytes.Buffer
	writer := ipc.NewWriter(&stream, append(options, ipc.WithSchema(schema), ipc.WithAllocator(mem))...)
	testenv.Must(t, writer.Write(batch))
	testenv.Must(t, writer.Close())
	reader, err := ipc.NewReader(&stream, ipc.WithAllocator(mem))
	testenv.Must(t, err)
	defer reader.Release()
	if !reader.Next() {
		t.Fatalf("the stream has no batch (error: %v)", reader.Err())
	}
	reader.RecordBatch().Retain()
	return reader.RecordBatch()
}

func TestBuildersAndIPCAgreeWithArrowsOwnAllocator(t *testing.T) {
	for _, kind := range []string{"anon", "direct", "sm"} {
		for _, rows := range []int{0, 1, 5000} {
			t.Run(fmt.Sprintf("pool=%s/rows=%d", kind, rows), func(t *testing.T) {
				const size = 16 << 20
				pool := open(t, kind, size)
				soil(t, pool, size)
				mem := memory.NewCheckedAllocator(allocator(t, pool))
				defer mem.AssertSize(t, 0)

				want, got := build(t, memory.NewGoAllocator(), rows), build(t, mem, rows)
				defer got.Release()
				if !array.RecordEqual(got, want) {
					t.Error("the batch differs")
				}
				stats, err := mpool.StatsOf(pool)
				testenv.Must(t, err)
				if stats.LiveBytes != int64(mem.CurrentAlloc()) {
					t.Errorf("the pool has %d live bytes, and Arrow counts %d", stats.LiveBytes, mem.CurrentAlloc())
				}
				for codec, options := range map[string][]ipc.Option{"no": nil, "lz4": {ipc.WithLZ4()}, "zstd": {ipc.WithZstd()}} {
					read := roundTrip(t, mem, got, options...)
					if !array.RecordEqual(read, want) {
						t.Errorf("the batch differs after IPC with %s compression", codec)
					}
					read.Release()
				}
			})
		}
	}
}

func TestABuilderThatFillsThePoolPanicsOnRequestAndCanBeReleased(t *testing.T) {
	pool := open(t, "anon", 1<<20)
	mem, err := adapt.NewArrowAllocatorWith(pool, adapt.ArrowOptions{Panic: true})
	testenv.Must(t, err)
	defer func() { testenv.Must(t, errors.Join(mem.Err(), pool.Finalize())) }()
	builder := array.NewInt64Builder(mem)
	defer builder.Release()
	defer func() {
		if err, _ := recover().(error); !errors.Is(err, mpool.ErrNoMemory) {
			t.Errorf("got %v, want ErrNoMemory", err)
		}
	}()
	for i := range int64(1 << 20) {
		builder.Append(i)
	}
}
