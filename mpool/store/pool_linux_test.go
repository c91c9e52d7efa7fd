package store_test

import (
	"errors"
	"io/fs"
	"os"
	"testing"

	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/mpool/store"
)

const mib = 1 << 20

// A segment makes peers, and checks at the end of its test that they left it sound.
type segment struct {
	*testing.T
	options sm.Options
}

func newSegment(t *testing.T, options sm.Options) *segment {
	t.Helper()
	dir, err := os.MkdirTemp(shmfile.DefaultDir, "mcapool-test-")
	testenv.Must(t, err)
	options.Dir, options.Name = dir, "names"
	if options.Size == 0 {
		options.Size = 4 * mib
	}
	s := &segment{t, options}
	t.Cleanup(func() {
		if report, err := s.inspect(); !errors.Is(err, fs.ErrNotExist) && (err != nil || report.Problems != nil) {
			t.Errorf("the checker says: %q, %v", report.Problems, err)
		}
		testenv.Must(t, os.RemoveAll(dir))
	})
	return s
}

func (s *segment) inspect() (shmfile.Report, error) {
	return shmfile.Inspect(s.options.Dir, s.options.Name, true)
}

func (s *segment) ok(err error) {
	s.Helper()
	testenv.Must(s.T, err)
}

func (s *segment) fails(err, kind error, phrases ...string) {
	s.Helper()
	testenv.WantError(s.T, err, kind, phrases...)
}

type peer struct {
	*segment
	*store.Store
	pool mpool.Mpool
}

func (s *segment) join() peer {
	pool := must(sm.Open(s.options))
	s.Cleanup(func() {
		if err := pool.Finalize(); !errors.Is(err, mpool.ErrClosed) {
			s.ok(err)
		}
	})
	return peer{s, must(store.Open(pool)), pool}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func errOf(_ mpool.Buffer, _ []byte, err error) error { return err }

func (p peer) buffer(text string) mpool.Buffer {
	b := must(p.pool.Alloc(len(text), 0))
	copy(b.Bytes(), text)
	return b
}

// put stores a text as the buffer and as the header.
func (p peer) put(name, text string) {
	p.Helper()
	b := p.buffer(text)
	p.ok(errors.Join(p.Put(name, b, []byte(text)), p.pool.Free(b)))
}

func (p peer) load(text string) func() (mpool.Buffer, []byte, error) {
	return func() (mpool.Buffer, []byte, error) { return p.buffer(text), []byte(text), nil }
}

// gets returns a check of a result of Get, which frees the buffer.
func (p peer) gets(text string) func(mpool.Buffer, []byte, error) {
	return func(b mpool.Buffer, header []byte, err error) {
		p.Helper()
		if err != nil || string(b.Bytes()) != text || string(header) != text {
			p.Errorf("got %q with the header %q and the error %v, want %q", b.Bytes(), header, err, text)
		}
		if err := p.pool.Free(b); err != nil {
			p.Error(err)
		}
	}
}

func (p peer) wantLive(buffers int64) {
	p.Helper()
	if live := must(mpool.StatsOf(p.pool)).LiveBuffers; live != buffers {
		p.Errorf("%d buffers are live, want %d", live, buffers)
	}
}
