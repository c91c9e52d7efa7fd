// Topython builds an Arrow record batch in a shared pool, and has a Python
// program read it where it lies:
//
//	go run . python3 with_pyarrow.py
//	go run . python3 with_numpy.py
//
// Python prints the batch twice. In between, Go overwrites the first row, and
// Python's arrays change with it because they are the same memory.
package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/mcapool/mcapool/mpool/adapt"
	"github.com/mcapool/mcapool/mpool/sm"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal("usage: topython PYTHON SCRIPT")
	}
	if err := run(exec.Command(os.Args[1], os.Args[2:]...)); err != nil {
		log.Fatal(err)
	}
}

func run(python *exec.Cmd) (err error) {
	pool, err := sm.Open(sm.Options{Name: fmt.Sprint("topython-", os.Getpid()), Size: 4 << 20})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pool.Finalize()) }()
	allocator, err := adapt.NewArrowAllocator(pool)
	if err != nil {
		return err
	}

	batch := build(allocator)
	// Python has no hold. This reference keeps the memory until Python has exited.
	defer batch.Release()
	columns, err := layout(pool, batch)
	if err != nil {
		return err
	}

	python.Stderr = os.Stderr
	requests, err := python.StdinPipe()
	if err != nil {
		return err
	}
	replies, err := python.StdoutPipe()
	if err != nil {
		return err
	}
	if err := python.Start(); err != nil {
		return err
	}
	err = converse(requests, bufio.NewReader(replies), columns, batch)
	return errors.Join(err, requests.Close(), python.Wait())
}

func build(allocator memory.Allocator) arrow.RecordBatch {
	builder := array.NewRecordBuilder(allocator, arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64},
		{Name: "score", Type: arrow.PrimitiveTypes.Float64},
		{Name: "label", Type: arrow.BinaryTypes.String, Nullable: true},
	}, nil))
	defer builder.Release()
	builder.Field(0).(*array.Int64Builder).AppendValues([]int64{1, 2, 3}, nil)
	builder.Field(1).(*array.Float64Builder).AppendValues([]float64{0.5, 1.5, 2.5}, nil)
	builder.Field(2).(*array.StringBuilder).AppendValues([]string{"cat", "", "dog"}, []bool{true, false, true})
	return builder.NewRecordBatch()
}

// converse sends the layout. Each further line asks Python to print its arrays.
func converse(requests io.Writer, replies *bufio.Reader, columns []column, batch arrow.RecordBatch) error {
	if err := json.NewEncoder(requests).Encode(columns); err != nil {
		return err
	}
	show := func() error {
		if _, err := io.WriteString(requests, "\n"); err != nil {
			return err
		}
		reply, err := replies.ReadString('\n')
		if err != nil {
			return fmt.Errorf("waiting for Python: %w", err)
		}
		fmt.Print(reply)
		return nil
	}
	if err := show(); err != nil {
		return err
	}
	// Arrow arrays are meant to be immutable. This is only to show that nothing was copied.
	batch.Column(0).(*array.Int64).Int64Values()[0] = 100
	batch.Column(1).(*array.Float64).Float64Values()[0] = 9.5
	copy(batch.Column(2).(*array.String).ValueBytes(), "owl")
	return show()
}
