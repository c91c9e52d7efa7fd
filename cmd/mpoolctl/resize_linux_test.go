package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
)

func TestResizeReportsTheNewSizeOrChangesNothing(t *testing.T) {
	dir := t.TempDir()
	sendOne(t, sm.Options{Dir: dir, MaxSize: 8 << 20}, 100)
	in(t, dir, "resize", "p", "2MiB").exits(0).says(`^p has 2 MiB$`)
	if got := decoded[resizeJSON](t, in(t, dir, "resize", "p", "3145727", "--json").exits(0)); got != (resizeJSON{"p", 3 << 20}) {
		t.Errorf("%+v", got)
	}
	in(t, dir, "resize", "p", "9MiB").exits(1).says("sm.max_size of 8 MiB")
	in(t, dir, "resize", "p", "1MiB").exits(1).says("has 3 MiB, and cannot shrink to 1 MiB")
	in(t, dir, "resize", "p", "big").exits(1).says(`"big"`)
	in(t, dir, "resize", "absent", "4MiB").exits(1).says(`no segment named "absent"`)
	in(t, dir, "resize", "p").exits(2)
	in(t, dir, "ls", "--json").exits(0).says(`"capacity_bytes": 3145728`)
	in(t, dir, "check", "p").exits(0)
}

func TestTheCommandThatAFullPoolNamesMakesRoom(t *testing.T) {
	for _, name := range []string{"p", "-p"} {
		pool, err := sm.Open(sm.Options{Name: name, Dir: t.TempDir(), Size: 1 << 20})
		testenv.Must(t, err)
		first, err := pool.Alloc(1<<20, 0)
		testenv.Must(t, err)
		_, err = pool.Alloc(1<<20, 0)
		testenv.WantError(t, err, mpool.ErrNoMemory, "mpoolctl resize")
		_, command, _ := strings.Cut(err.Error(), "which mpoolctl ")
		command, _, _ = strings.Cut(command, " does ")
		mpoolctl(t, strings.Fields(command)...).exits(0)
		second, err := pool.Alloc(1<<20, 0)
		testenv.Must(t, errors.Join(err, pool.Free(first), pool.Free(second), pool.Finalize()))
	}
}

func TestAPoolIsDoubledUnderLoadFromGoAndPythonAndNoCallFails(t *testing.T) {
	const size, askers, rounds = 16 << 20, 3, 200
	library, python, dir := testenv.Library(t), testenv.Program(t, "python3", "python3"), t.TempDir()
	pool, err := sm.Open(sm.Options{Name: "p", Dir: dir, Size: size})
	testenv.Must(t, err)
	questions, err := queue.OpenSender(pool, "questions", queue.Options{})
	testenv.Must(t, err)
	answers, err := queue.OpenReceiver(pool, "answers", queue.Options{})
	testenv.Must(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	var printed output
	echo := exec.CommandContext(ctx, python, "-B", "testdata/echo.py", dir, fmt.Sprint(size))
	echo.Env = append(os.Environ(), "MCAPOOL_LIBRARY="+library, "PYTHONPATH=../../python")
	echo.Stdout, echo.Stderr = &printed, t.Output()
	testenv.Must(t, echo.Start())
	var load sync.WaitGroup
	defer func() { cancel(); load.Wait(); _ = echo.Wait() }()

	// ask sends a buffer that is filled with its header, and checks an answer to anyone.
	ask := func(n int64) error {
		header := []byte{byte(n)}
		b, err := pool.Alloc(1+int(n*7919%(200<<10)), 0)
		if err != nil {
			return err
		}
		copy(b.Bytes(), bytes.Repeat(header, len(b.Bytes())))
		if err := questions.Send(ctx, b, header); err != nil {
			return err
		}
		m, err := answers.Receive(ctx)
		if err != nil {
			return err
		}
		if got := m.Buffer.Bytes(); bytes.Count(got, m.Header) != len(got) {
			return fmt.Errorf("an answer of %d bytes has changed", len(got))
		}
		return m.Ack()
	}
	var asked atomic.Int64
	var stop atomic.Bool
	for range askers {
		load.Go(func() {
			for !stop.Load() {
				if err := ask(asked.Add(1)); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	keepBusy := func() {
		enough := asked.Load() + rounds
		eventually(t, "Python to answer", func() bool { return asked.Load() > enough || t.Failed() })
	}
	keepBusy()
	in(t, dir, "resize", "p", "32MiB").exits(0).says("32 MiB")
	keepBusy()
	stop.Store(true)
	load.Wait()

	testenv.Must(t, errors.Join(questions.Send(ctx, mpool.Buffer{}, nil), echo.Wait()))
	if got := printed.String(); got != fmt.Sprintln("True", 2*size) {
		t.Errorf("Python printed %q, want that its quota refused it, and the new size", got)
	}
	in(t, dir, "check", "p").exits(0)
	testenv.Must(t, pool.Finalize())
}
