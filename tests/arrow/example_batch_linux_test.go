package arrow_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
)

// read returns a batch that lies in b. Release it before the hold on b ends.
func read(b mpool.Buffer) (arrow.RecordBatch, error) {
	reader, err := ipc.NewMappedFileReader(b.Bytes())
	if err != nil {
		return nil, err
	}
	batch, err := reader.RecordBatchAt(0)
	return batch, errors.Join(err, reader.Close())
}

func send(ctx context.Context, pool mpool.Mpool, sender *queue.Sender, batch arrow.RecordBatch) error {
	var size counter
	if err := write(&size, batch); err != nil {
		return err
	}
	b, err := sender.Alloc(ctx, int(size))
	if err != nil {
		return err
	}
	if err = write(bytes.NewBuffer(b.Bytes()[:0]), batch); err == nil {
		err = sender.Send(ctx, b, nil)
	}
	if err != nil {
		return errors.Join(err, pool.Free(b))
	}
	return nil
}

func write(w io.Writer, batch arrow.RecordBatch) error {
	writer, err := ipc.NewFileWriter(w, ipc.WithSchema(batch.Schema()))
	if err != nil {
		return err
	}
	return errors.Join(writer.Write(batch), writer.Close())
}

type counter int

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

func Example_batch() {
	ctx := context.Background()
	pool := try(sm.Open(sm.Options{Backing: sm.Memfd, Size: 1 << 20}))
	orExit(send(ctx, pool, try(queue.OpenSender(pool, "batches", queue.Options{})), animals()))

	m := try(try(queue.OpenReceiver(pool, "batches", queue.Options{})).Receive(ctx))
	batch := try(read(m.Buffer))
	fmt.Println(batch.Columns())
	batch.Release()
	orExit(errors.Join(m.Ack(), pool.Finalize()))
	// Output: [[1 2 3] ["cat" (null) "dog"] [[0.5 1.5] [] [2.5]]]
}

func animals() arrow.RecordBatch {
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64},
		{Name: "label", Type: arrow.BinaryTypes.String, Nullable: true},
		{Name: "scores", Type: arrow.ListOf(arrow.PrimitiveTypes.Float64)},
	}, nil)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[
		{"id": 1, "label": "cat", "scores": [0.5, 1.5]},
		{"id": 2, "label": null, "scores": []},
		{"id": 3, "label": "dog", "scores": [2.5]}]`))
	return try(batch, err)
}

func try[T any](value T, err error) T {
	orExit(err)
	return value
}

func orExit(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
