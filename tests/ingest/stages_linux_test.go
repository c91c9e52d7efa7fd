package ingest

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
)

// These are in the working directory, which is the test's own.
const (
	socketFile = "http.sock"
	outputFile = "output"
)

const (
	batchSize = 64
	batchTime = 10 * time.Millisecond
)

// A record is what the writer stores for a body. Its size divides a page, so a kill does not tear one.
type record struct {
	ID        uint64
	Size, Sum uint32
}

func recordOf(id uint64, result []byte) record {
	return record{id, uint32(len(result)), crc32.ChecksumIEEE(result)}
}

func TestMain(m *testing.M) {
	stage := map[string]func(mpool.Mpool) error{"server": serve, "parser": parse, "writer": write}[testenv.Role()]
	if stage == nil {
		os.Exit(m.Run())
	}
	pool, err := openPool(os.Args[1])
	if err == nil {
		err = stage(pool)
	}
	fmt.Fprintf(os.Stderr, "the %s failed: %v\n", testenv.Role(), err)
	os.Exit(1)
}

func openPool(dir string) (mpool.Mpool, error) {
	return sm.Open(sm.Options{Dir: dir, Name: "ingest", Size: 16 << 20})
}

// serve accepts a body once it is in the queue, and answers 503 while that is full.
func serve(pool mpool.Mpool) error {
	bodies, err := queue.OpenSender(pool, "bodies", queue.Options{})
	if err != nil {
		return err
	}
	_ = os.Remove(socketFile) // a killed server's
	listener, err := net.Listen("unix", socketFile)
	if err != nil {
		return err
	}
	return http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch err := enqueue(pool, bodies, r); {
		case err == nil:
			w.WriteHeader(http.StatusAccepted)
		case errors.Is(err, mpool.ErrNoMemory):
			w.WriteHeader(http.StatusServiceUnavailable)
		case errors.Is(err, context.DeadlineExceeded):
			w.WriteHeader(http.StatusRequestTimeout)
		default:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}))
}

func enqueue(pool mpool.Mpool, bodies *queue.Sender, r *http.Request) error {
	ctx, cancel := context.WithTimeout(r.Context(), 100*time.Millisecond)
	defer cancel()
	id, err := hex.DecodeString(r.URL.Path[1:])
	if err != nil {
		return err
	}
	body, err := bodies.Alloc(ctx, int(r.ContentLength))
	if err != nil {
		return err
	}
	if _, err = io.ReadFull(r.Body, body.Bytes()); err == nil {
		err = bodies.Send(ctx, body, id)
	}
	if err != nil {
		return errors.Join(err, pool.Free(body))
	}
	return nil
}

// parse makes a result of twice the body's size, so it needs more room than it frees.
func parse(pool mpool.Mpool) error {
	ctx := context.Background()
	bodies, err := queue.OpenReceiver(pool, "bodies", queue.Options{})
	if err != nil {
		return err
	}
	results, err := queue.OpenSender(pool, "results", queue.Options{})
	if err != nil {
		return err
	}
	for {
		m, err := bodies.Receive(ctx)
		if err != nil {
			return err
		}
		result, err := results.Alloc(ctx, hex.EncodedLen(len(m.Buffer.Bytes())))
		if err != nil {
			return err
		}
		hex.Encode(result.Bytes(), m.Buffer.Bytes())
		if err := results.Send(ctx, result, m.Header); err != nil {
			return err
		}
		if err := m.Ack(); err != nil {
			return err
		}
	}
}

// write acknowledges a batch once it is in the file.
func write(pool mpool.Mpool) error {
	results, err := queue.OpenReceiver(pool, "results", queue.Options{})
	if err != nil {
		return err
	}
	output, err := os.OpenFile(outputFile, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	for {
		batch, err := receiveBatch(results)
		if err != nil {
			return err
		}
		var records []record
		for _, m := range batch {
			records = append(records, recordOf(binary.BigEndian.Uint64(m.Header), m.Buffer.Bytes()))
		}
		if err := binary.Write(output, binary.BigEndian, records); err != nil {
			return err
		}
		for _, m := range batch {
			if err := m.Ack(); err != nil {
				return err
			}
		}
	}
}

// receiveBatch has a deadline, since the pool may have no room for a whole batch.
func receiveBatch(results *queue.Receiver) (batch []queue.Message, err error) {
	m, err := results.Receive(context.Background())
	ctx, cancel := context.WithTimeout(context.Background(), batchTime)
	defer cancel()
	for ; err == nil; m, err = results.Receive(ctx) {
		if batch = append(batch, m); len(batch) == batchSize {
			break
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = nil
	}
	return batch, err
}
