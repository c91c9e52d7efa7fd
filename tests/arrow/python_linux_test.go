package arrow_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"
	"unsafe"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
)

func pythonWithPyarrow(t *testing.T) string {
	t.Helper()
	for _, python := range []string{os.Getenv("PYTHON"), "python3", "/usr/bin/python3"} {
		if exec.Command(python, "-c", "import pyarrow").Run() == nil {
			return python
		}
	}
	testenv.Missing(t, "no Python has pyarrow: install micromamba and run make arrow, or set PYTHON to one that has it")
	return ""
}

// While each side has the other's batch, all the memory that nobody holds is overwritten.
func TestGoAndPythonEachHoldTheBatchThatTheOtherSent(t *testing.T) {
	python, library, dir := pythonWithPyarrow(t), testenv.Library(t), t.TempDir()
	pool, err := sm.Open(sm.Options{Name: "batches", Dir: dir, Size: 1 << 20})
	testenv.Must(t, err)
	outbox, err := queue.OpenSender(pool, "to-python", queue.Options{})
	testenv.Must(t, err)
	inbox, err := queue.OpenReceiver(pool, "to-go", queue.Options{})
	testenv.Must(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, python, "-B", "testdata/peer.py", "batches", dir)
	cmd.Env = append(os.Environ(), "MCAPOOL_LIBRARY="+library, "PYTHONPATH=.:../../python")
	cmd.Stderr = t.Output()
	testenv.Must(t, cmd.Start())
	defer func() { cancel(); _ = cmd.Wait() }()

	testenv.Must(t, send(ctx, pool, outbox, animals()))
	acknowledged, err := inbox.Receive(ctx)
	testenv.Must(t, err)
	testenv.Must(t, acknowledged.Ack())
	overwriteWhatIsFree(t, pool)
	testenv.Must(t, outbox.Send(ctx, mpool.Buffer{}, nil))

	m, err := inbox.Receive(ctx)
	testenv.Must(t, err)
	batch, err := read(m.Buffer)
	testenv.Must(t, err)
	testenv.Must(t, cmd.Wait())
	overwriteWhatIsFree(t, pool)
	if got, want := fmt.Sprint(batch.Columns()), `[[1 2 3] ["cat" (null) "dog"] [[0.5 1.5] [] [2.5]] [2 4 6]]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for i, column := range batch.Columns() {
		if at := uintptr(unsafe.Pointer(&column.Data().Buffers()[1].Bytes()[0])); at-m.Buffer.Addr() >= uintptr(len(m.Buffer.Bytes())) {
			t.Errorf("the column %s is a copy", batch.ColumnName(i))
		}
	}
	batch.Release()
	testenv.Must(t, m.Ack())

	if stats, err := mpool.StatsOf(pool); err != nil || stats.LiveBuffers != 0 {
		t.Errorf("%d buffers are left (error: %v)", stats.LiveBuffers, err)
	}
	testenv.Must(t, pool.Finalize())
}

// overwriteWhatIsFree fills the pool with each size in turn, since a free block may be kept for its own size.
func overwriteWhatIsFree(t *testing.T, pool mpool.Mpool) {
	t.Helper()
	var all []mpool.Buffer
	for size := 4096; size > 0; size -= 64 {
		for {
			b, err := pool.Alloc(size, 0)
			if errors.Is(err, mpool.ErrNoMemory) {
				break
			}
			testenv.Must(t, err)
			for i := range b.Bytes() {
				b.Bytes()[i] = 0xff
			}
			all = append(all, b)
		}
	}
	for _, b := range all {
		testenv.Must(t, pool.Free(b))
	}
}

func TestThePythonPassesMypy(t *testing.T) {
	mypy := testenv.Program(t, "mypy", "mypy")
	if out, err := exec.Command(mypy, "--cache-dir", os.DevNull).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
