package adapt_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/adapt"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/sm"
)

func newChunked(t *testing.T, pool mpool.Mpool, options adapt.ChunkedOptions) *adapt.ChunkedBuffer {
	t.Helper()
	b, err := adapt.NewChunkedBuffer(context.Background(), pool, options)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, b.Close()) })
	return b
}

// openDebug returns a pool that finds overruns.
func openDebug(t *testing.T) mpool.Mpool {
	t.Helper()
	pool, err := anon.Open(anon.Options{Pool: base.Options{Debug: true}})
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, pool.Finalize()) })
	return pool
}

func noise(size int) []byte {
	p := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p)
	return p
}

func wantBytes(t *testing.T, got, want []byte) {
	t.Helper()
	if !bytes.Equal(got, want) {
		t.Fatalf("got %d bytes that are not the %d expected", len(got), len(want))
	}
}

func TestAChunkedBufferBehavesAsABytesBuffer(t *testing.T) {
	shared, err := sm.Open(sm.Options{Name: fmt.Sprint("chunked-", os.Getpid()), Size: 16 << 20})
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, shared.Finalize()) })
	source := noise(2 << 20)
	for name, pool := range map[string]mpool.Mpool{
		"anon": openAnon(t, 0), "sm": shared, "debug": openDebug(t), "no abilities": struct{ mpool.Mpool }{openAnon(t, 0)},
	} {
		for _, align := range []int{0, 512, 1 << 20} {
			t.Run(fmt.Sprint(name, "/", align), func(t *testing.T) {
				random := rand.New(rand.NewPCG(1, uint64(align)))
				b, model := newChunked(t, pool, adapt.ChunkedOptions{Align: align}), new(bytes.Buffer)
				for range 300 {
					size := max(1<<random.IntN(20)+random.IntN(3)-1, 0)
					p := source[random.IntN(1<<20):][:size]
					n, want, err := 0, size, error(nil)
					switch op := random.IntN(12); {
					case op < 3:
						n, err = b.Write(p)
						model.Write(p)
					case op < 6:
						var read int64
						read, err = b.ReadFrom([]io.Reader{bytes.NewReader(p), iotest.HalfReader(bytes.NewReader(p)), iotest.DataErrReader(bytes.NewReader(p))}[op-3])
						n = int(read)
						model.Write(p)
					case op < 10:
						got := make([]byte, size)
						if n, err = b.Read(got); errors.Is(err, io.EOF) && model.Len() == 0 {
							err = nil
						}
						want = min(size, model.Len())
						wantBytes(t, got[:n], model.Next(size))
					case op == 10:
						var got bytes.Buffer
						var written int64
						written, err = b.WriteTo(&got)
						n, want = int(written), model.Len()
						wantBytes(t, got.Bytes(), model.Next(want))
					default:
						var whole mpool.Buffer
						whole, err = b.Detach()
						n, want = int(whole.Addr())%max(align, 1), 0
						wantBytes(t, whole.Bytes(), model.Next(model.Len()))
						testenv.Must(t, pool.Free(whole))
					}
					if err != nil || n != want || b.Len() != model.Len() {
						t.Fatalf("got %d, %v and the length %d, want %d and the length %d", n, err, b.Len(), want, model.Len())
					}
				}
			})
		}
	}
}

func TestAChunkedBufferHoldsLittleMoreThanItsUnreadBytes(t *testing.T) {
	pool := openAnon(t, 0)
	b := newChunked(t, pool, adapt.ChunkedOptions{})
	for _, step := range []struct{ write, read, most int }{{0, 0, 0}, {10, 0, 4 << 10}, {7e6, 0, 7e6 + 256<<10}, {0, 6e6, 1e6 + 512<<10}, {0, 1e6 + 10, 0}} {
		_, err := b.ReadFrom(bytes.NewReader(make([]byte, step.write)))
		testenv.Must(t, err)
		_, err = io.CopyN(io.Discard, b, int64(step.read))
		testenv.Must(t, err)
		if live := stats(t, pool).LiveBytes; live > int64(step.most) {
			t.Errorf("after %+v the buffer holds %d bytes", step, live)
		}
	}
}

// directFile fails the test if a whole block is written without O_DIRECT.
type directFile struct {
	*os.File
	t *testing.T
}

func (f directFile) isDirect() bool {
	flags, err := unix.FcntlInt(f.Fd(), unix.F_GETFL, 0)
	return err == nil && flags&unix.O_DIRECT != 0
}

func (f directFile) Write(p []byte) (int, error) {
	if len(p) >= 4096 && !f.isDirect() {
		f.t.Errorf("%d bytes went through the page cache", len(p))
	}
	return f.File.Write(p)
}

func TestAnAlignedBufferCopiesFilesWithODirect(t *testing.T) {
	dir, pool := t.TempDir(), openDebug(t)
	open := func(name string, flags int) *os.File {
		file, err := os.OpenFile(filepath.Join(dir, name), flags|syscall.O_DIRECT, 0o600)
		if errors.Is(err, syscall.EINVAL) {
			t.Skipf("%s has no O_DIRECT: set TMPDIR to a directory on a disk", dir)
		}
		testenv.Must(t, err)
		t.Cleanup(func() { testenv.Must(t, file.Close()) })
		return file
	}
	if _, err := open("probe", os.O_CREATE|os.O_WRONLY).Write(make([]byte, 100)); err == nil {
		t.Skipf("%s takes unaligned writes with O_DIRECT: set TMPDIR to a directory on ext4 or XFS", dir)
	}
	for _, size := range []int{0, 1, 4096, 4097, 16 << 10, 1<<20 + 12345} {
		want := noise(size)
		testenv.Must(t, os.WriteFile(filepath.Join(dir, "in"), want, 0o600))
		b := newChunked(t, pool, adapt.ChunkedOptions{Align: 4096})
		_, err := io.Copy(b, open("in", os.O_RDONLY))
		testenv.Must(t, err)
		out := directFile{open("out", os.O_CREATE|os.O_TRUNC|os.O_WRONLY), t}
		_, err = io.Copy(out, b)
		testenv.Must(t, err)
		got, err := os.ReadFile(out.Name())
		testenv.Must(t, err)
		wantBytes(t, got, want)
		if !out.isDirect() {
			t.Errorf("O_DIRECT stayed off after %d bytes", size)
		}
	}
}

// slowReader pauses before each read, so that all bodies arrive side by side.
type slowReader struct{ io.Reader }

func (r slowReader) Read(p []byte) (int, error) {
	time.Sleep(time.Millisecond)
	return r.Reader.Read(p[:min(len(p), 64<<10)])
}

// No buffer here has a deadline, and one that fails is closed only at the end.
func TestBuffersThatFillOnePoolDoNotDeadlockAndSomeFinish(t *testing.T) {
	body := noise(3 << 20)
	for name, drain := range map[string]func(mpool.Mpool, *adapt.ChunkedBuffer) (bool, error){
		"read": func(_ mpool.Mpool, b *adapt.ChunkedBuffer) (bool, error) {
			got := make([]byte, b.Len())
			_, err := b.Read(got)
			return bytes.Equal(got, body), err
		},
		"detached": func(pool mpool.Mpool, b *adapt.ChunkedBuffer) (bool, error) {
			whole, err := b.Detach()
			same := bytes.Equal(whole.Bytes(), body)
			return same, errors.Join(err, pool.Free(whole))
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				pool := openAnon(t, 16<<20)
				var finished, refused atomic.Int64
				var all sync.WaitGroup
				for range 32 {
					b := newChunked(t, pool, adapt.ChunkedOptions{})
					all.Go(func() {
						_, _ = b.ReadFrom(slowReader{bytes.NewReader(body)}) // drain meets the same error
						switch same, err := drain(pool, b); {
						case err == nil && same:
							finished.Add(1)
						case errors.Is(err, mpool.ErrNoMemory) && !errors.Is(err, context.DeadlineExceeded):
							refused.Add(1)
						default:
							t.Errorf("a body is damaged, or failed with %v", err)
						}
					})
				}
				all.Wait()
				if live := stats(t, pool).LiveBytes; finished.Load() == 0 || refused.Load() == 0 || live != 0 {
					t.Errorf("%d finished, %d were refused, and %d bytes are left", finished.Load(), refused.Load(), live)
				}
			})
		})
	}
}

func TestTheBufferWithLeastToLoseGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := openAnon(t, 4<<20)
		large, small := newChunked(t, pool, adapt.ChunkedOptions{}), newChunked(t, pool, adapt.ChunkedOptions{})
		_, err := large.Write(make([]byte, 3<<20))
		testenv.Must(t, err)
		_, err = small.Write(make([]byte, 1<<20))
		testenv.Must(t, err)
		done := make(chan error)
		go func() {
			_, err := large.Write(make([]byte, 512<<10))
			done <- err
		}()
		time.Sleep(50 * time.Millisecond)
		_, err = small.Write(make([]byte, 512<<10))
		testenv.WantError(t, err, mpool.ErrNoMemory, "dropped its 1048576 bytes")
		testenv.Must(t, <-done)
		// What is left must not pass for a whole body.
		_, err = small.Read(make([]byte, 1))
		testenv.WantError(t, err, mpool.ErrNoMemory)
		_, err = small.WriteTo(io.Discard)
		testenv.WantError(t, err, mpool.ErrNoMemory)
		_, err = small.Write([]byte{1})
		testenv.WantError(t, err, mpool.ErrNoMemory)
	})
}

func TestAWaitEndsWithRoomTheContextOrMaxWait(t *testing.T) {
	const never = 24 * time.Hour
	for name, c := range map[string]struct {
		maxWait, room, deadline, least, most time.Duration
		want                                 error
	}{
		"room":     {0, 500 * time.Millisecond, never, 500 * time.Millisecond, 600 * time.Millisecond, nil},
		"context":  {0, never, time.Millisecond, time.Millisecond, time.Millisecond, context.DeadlineExceeded},
		"default":  {0, never, never, 750 * time.Millisecond, time.Second, mpool.ErrNoMemory},
		"a minute": {time.Minute, never, never, 45 * time.Second, time.Minute, mpool.ErrNoMemory},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				pool := openAnon(t, 1<<20)
				other := newChunked(t, pool, adapt.ChunkedOptions{})
				_, err := other.Write(make([]byte, 1<<20))
				testenv.Must(t, err)
				defer time.AfterFunc(c.room, func() { _ = other.Close() }).Stop()
				ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
				defer cancel()
				b, err := adapt.NewChunkedBuffer(ctx, pool, adapt.ChunkedOptions{MaxWait: c.maxWait})
				testenv.Must(t, err)
				began := time.Now()
				_, err = b.Write([]byte{1})
				if took := time.Since(began); !errors.Is(err, c.want) || err != nil && !errors.Is(err, mpool.ErrNoMemory) || took < c.least || took > c.most {
					t.Errorf("got %v after %v", err, took)
				}
				testenv.Must(t, b.Close())
			})
		})
	}
}

func TestABodyMayFillItsPoolAndALargerOneFailsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 1<<20 + 64<<10
		pool, began := openAnon(t, size), time.Now()
		b := newChunked(t, pool, adapt.ChunkedOptions{})
		_, err := b.ReadFrom(bytes.NewReader(noise(size)))
		testenv.Must(t, err)
		_, err = b.Detach()
		testenv.WantError(t, err, mpool.ErrTooLarge, "one Buffer", "larger pool")
		_, err = newChunked(t, pool, adapt.ChunkedOptions{}).ReadFrom(rand.NewChaCha8([32]byte{}))
		testenv.WantError(t, err, mpool.ErrTooLarge)
		if live := stats(t, pool).LiveBytes; live != 0 || time.Since(began) > 0 {
			t.Errorf("%d bytes are left after %v", live, time.Since(began))
		}
	})
}

// ioFunc is a reader or a writer.
type ioFunc func([]byte) (int, error)

func (f ioFunc) Read(p []byte) (int, error)  { return f(p) }
func (f ioFunc) Write(p []byte) (int, error) { return f(p) }

func TestAFailingReaderOrWriterLosesNoBytes(t *testing.T) {
	for _, c := range []struct {
		n         int
		err, want error
	}{{0, io.ErrClosedPipe, io.ErrClosedPipe}, {-1, nil, mpool.ErrInvalid}, {1 << 30, nil, mpool.ErrInvalid}} {
		b, want := newChunked(t, openAnon(t, 0), adapt.ChunkedOptions{}), noise(10000)
		broken := ioFunc(func([]byte) (int, error) { return c.n, c.err })
		_, err := b.ReadFrom(io.MultiReader(bytes.NewReader(want), broken))
		testenv.WantError(t, err, c.want)
		_, err = b.WriteTo(broken)
		testenv.WantError(t, err, c.want)
		_, err = b.WriteTo(ioFunc(func([]byte) (int, error) { return 7, nil }))
		testenv.WantError(t, err, io.ErrShortWrite)
		testenv.Must(t, iotest.TestReader(b, want[7:]))
	}
}

func TestAChunkedBufferReportsWhatDebugModeFinds(t *testing.T) {
	b := newChunked(t, openDebug(t), adapt.ChunkedOptions{})
	_, err := b.ReadFrom(ioFunc(func(p []byte) (int, error) {
		unsafe.Slice(&p[0], len(p)+1)[len(p)]++
		return 1, io.EOF
	}))
	testenv.Must(t, err)
	_, err = b.Read(make([]byte, 1))
	testenv.WantError(t, err, mpool.ErrCorrupt)
}

// An http.Transport may still be reading a request's body when its owner closes it.
func TestCloseWaitsForACallThatUsesTheChunks(t *testing.T) {
	pool := openAnon(t, 0)
	b := newChunked(t, pool, adapt.ChunkedOptions{})
	_, err := b.Write([]byte("body"))
	testenv.Must(t, err)
	closed := make(chan error)
	_, err = b.WriteTo(ioFunc(func(p []byte) (int, error) {
		go func() { closed <- b.Close() }()
		time.Sleep(20 * time.Millisecond)
		_, err := mpool.Lookup(pool, p)
		return len(p), err
	}))
	testenv.Must(t, errors.Join(err, <-closed))
	_, err = b.Read(make([]byte, 1))
	testenv.WantError(t, err, fs.ErrClosed)
	_, err = b.Write([]byte{1})
	testenv.WantError(t, err, fs.ErrClosed)
}

func TestNewChunkedBufferRefusesBadArguments(t *testing.T) {
	pool := openAnon(t, 0)
	for _, options := range []adapt.ChunkedOptions{{Align: -1}, {Align: 3000}, {Align: 4 << 20}, {MaxWait: -1}} {
		_, err := adapt.NewChunkedBuffer(t.Context(), pool, options)
		testenv.WantError(t, err, mpool.ErrInvalid)
	}
	_, err := adapt.NewChunkedBuffer(t.Context(), nil, adapt.ChunkedOptions{})
	testenv.WantError(t, err, mpool.ErrInvalid)
}

func TestDetachSucceedsThoughItsOwnChunksSplitThePoolsRoom(t *testing.T) {
	pool, want := openAnon(t, 16<<20), noise(4<<20-1000)
	b, other := newChunked(t, pool, adapt.ChunkedOptions{}), newChunked(t, pool, adapt.ChunkedOptions{})
	for piece := range slices.Chunk(want, 4<<10) {
		for _, to := range []io.Writer{b, other, other, other} {
			_, err := to.Write(piece)
			testenv.Must(t, err)
		}
	}
	testenv.Must(t, other.Close())
	_, err := b.Read(make([]byte, 5))
	testenv.Must(t, err)
	_, err = pool.Alloc(b.Len(), 0)
	testenv.WantError(t, err, mpool.ErrNoMemory)
	whole, err := b.Detach()
	testenv.Must(t, err)
	wantBytes(t, whole.Bytes(), want[5:])
	testenv.Must(t, pool.Free(whole))
}

// Small chunks lie on page boundaries whatever is asked for, so this takes a large alignment.
func TestReadersAndWritersSeeAlignedChunks(t *testing.T) {
	const align = 1 << 20
	pool := openAnon(t, 16<<20)
	before, err := pool.Alloc(align/2, 0)
	testenv.Must(t, err)
	defer func() { testenv.Must(t, pool.Free(before)) }()
	aligned := ioFunc(func(p []byte) (int, error) {
		if uintptr(unsafe.Pointer(&p[0]))%align != 0 || len(p)%align != 0 {
			t.Errorf("got %d bytes at %p", len(p), p)
		}
		return len(p), nil
	})
	b := newChunked(t, pool, adapt.ChunkedOptions{Align: align, MaxWait: time.Millisecond})
	_, err = io.CopyN(b, aligned, 3*align)
	testenv.Must(t, err)
	_, err = b.WriteTo(aligned)
	testenv.Must(t, err)
	// The last read is into Go memory, since the pool is full.
	_, err = b.ReadFrom(aligned)
	testenv.WantError(t, err, mpool.ErrNoMemory)
}
