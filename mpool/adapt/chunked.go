package adapt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// ChunkedOptions configure a [ChunkedBuffer].
type ChunkedOptions struct {
	// Align is a power of two up to 2 MiB that divides the address and the size of every
	// chunk. 4096 suits a file that is open with O_DIRECT.
	Align int

	// MaxWait is the longest that a buffer waits for one allocation. 0 means a second.
	MaxWait time.Duration
}

// ChunkedBuffer is a bytes.Buffer in pool memory, for data of unknown length. It grows by
// chunks of up to 256 KiB, so it never moves its contents, and frees each chunk once that
// has been read. It needs Close. It is safe from any goroutine: calls take turns.
//
// Buffers that each wait for the others' room would deadlock, so no wait is endless.
// An empty buffer waits for MaxWait. Any other waits for less, and the longer the more it
// holds. If no room comes, or the context ends first, the buffer frees all its contents so that
// the others can finish, and fails with [mpool.ErrNoMemory]. One that alone outgrows its pool
// does so at once, with [mpool.ErrTooLarge]. Every later call but Close returns the same error.
type ChunkedBuffer struct {
	ctx     context.Context
	pool    mpool.Mpool
	options ChunkedOptions

	mu       sync.Mutex
	chunks   []mpool.Buffer // all but the last are full
	held     int            // the sum of their sizes
	skip     int            // bytes of the first that have been read
	spare    int            // bytes of the last that are yet to be written
	grown    int            // bytes allocated since the pool last refused
	capacity int64          // the pool's, when last asked; 0 if unknown or unlimited
	err      error          // once set, there are no chunks
}

var errBufferClosed = fmt.Errorf("%w: the ChunkedBuffer was used after Close", fs.ErrClosed)

// NewChunkedBuffer returns an empty buffer, which has no memory yet. Ctx ends its waits for room.
func NewChunkedBuffer(ctx context.Context, pool mpool.Mpool, options ChunkedOptions) (*ChunkedBuffer, error) {
	switch {
	case ctx == nil:
		return nil, fmt.Errorf("%w: the context is nil: use context.Background", mpool.ErrInvalid)
	case pool == nil:
		return nil, fmt.Errorf("%w: the pool is nil: check the error from Open", mpool.ErrInvalid)
	case mpool.IsOpaque(pool):
		return nil, errOpaque
	case options.MaxWait < 0:
		return nil, fmt.Errorf("%w: ChunkedOptions.MaxWait is %v: give a positive time, or 0 for a second", mpool.ErrInvalid, options.MaxWait)
	}
	if _, err := pool.Alloc(0, options.Align); err != nil {
		return nil, fmt.Errorf("making a ChunkedBuffer with Align %d: %w", options.Align, err)
	}
	options.MaxWait = cmp.Or(options.MaxWait, time.Second)
	return &ChunkedBuffer{ctx: ctx, pool: pool, options: options}, nil
}

// Len returns the number of unread bytes.
func (b *ChunkedBuffer) Len() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.length()
}

func (b *ChunkedBuffer) length() int { return b.held - b.skip - b.spare }

// Write appends p.
func (b *ChunkedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.write(p)
}

func (b *ChunkedBuffer) write(p []byte) (n int, err error) {
	for b.err == nil && n < len(p) {
		if b.spare > 0 || b.tryGrow() || b.err == nil && b.grow() {
			copied := copy(b.unwritten(), p[n:])
			b.spare -= copied
			n += copied
		}
	}
	return n, b.err
}

// ReadFrom appends the rest of r, which reads straight into the chunks. An error of r's
// leaves what was read in the buffer.
func (b *ChunkedBuffer) ReadFrom(r io.Reader) (total int64, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var scratch []byte
	for b.err == nil && err == nil {
		var n int
		if b.spare > 0 || b.tryGrow() {
			n, err = readInto(r, b.unwritten())
			b.spare -= n
		} else if b.err == nil {
			// The pool is full, but r may be at its end, and then there is nothing to wait for.
			if size := b.smallestChunk(); scratch == nil {
				scratch = make([]byte, 2*size)
				scratch = scratch[-raw.Addr(scratch)%uintptr(size):][:size]
			}
			n, err = readInto(r, scratch)
			n, _ = b.write(scratch[:n]) // its error is in b.err
		}
		total += int64(n)
	}
	if err == io.EOF { //nolint:errorlint // a wrapped EOF is a failure, as in io.Copy
		err = nil
	}
	if last := len(b.chunks) - 1; last >= 0 && b.spare == len(b.chunks[last].Bytes()) {
		unused := b.chunks[last]
		b.chunks, b.held, b.spare = b.chunks[:last], b.held-b.spare, 0
		b.free(unused)
	}
	return total, cmp.Or(b.err, err)
}

func readInto(r io.Reader, p []byte) (int, error) {
	n, err := r.Read(p)
	if n < 0 || n > len(p) {
		return 0, fmt.Errorf("%w: a %T claims to have read %d bytes into %d", mpool.ErrInvalid, r, n, len(p))
	}
	return n, err
}

// Read takes bytes from the front. An empty buffer answers io.EOF, and can be written to again.
func (b *ChunkedBuffer) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err == nil && b.length() == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	n := b.read(p)
	return n, b.err
}

func (b *ChunkedBuffer) read(p []byte) (n int) {
	for n < len(p) && b.length() > 0 {
		copied := copy(p[n:], b.unread())
		b.consume(copied)
		n += copied
	}
	return n
}

// WriteTo empties the buffer into w, straight from the chunks. An error of w's leaves the
// rest in the buffer. O_DIRECT takes only whole blocks, so with Align set, that flag is
// off for a last part of a block, as it is in dd.
func (b *ChunkedBuffer) WriteTo(w io.Writer) (total int64, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for err == nil && b.length() > 0 {
		p, align := b.unread(), max(b.options.Align, 1)
		var n int
		if b.length() < align {
			n, err = writePartialBlock(w, p)
		} else {
			if len(p) > align && len(b.chunks) == 1 {
				p = p[:len(p)&-align]
			}
			n, err = w.Write(p)
		}
		if n < 0 || n > len(p) {
			return total, fmt.Errorf("%w: a %T claims to have written %d bytes of %d", mpool.ErrInvalid, w, n, len(p))
		}
		if err == nil && n < len(p) {
			err = io.ErrShortWrite
		}
		b.consume(n)
		total += int64(n)
	}
	return total, cmp.Or(b.err, err)
}

// Detach returns the unread bytes as one aligned Buffer, for the caller to send or free, and leaves
// b empty. It copies them if they are in several chunks, so the pool or budget should have
// room for them twice. It waits for room, and fails, as a write does.
func (b *ChunkedBuffer) Detach() (mpool.Buffer, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	size := b.length()
	if len(b.chunks) > 1 {
		if whole, err := b.pool.Alloc(size, b.options.Align); err == nil {
			if b.read(whole.Bytes()); b.err != nil {
				return mpool.Buffer{}, errors.Join(b.err, b.pool.Free(whole))
			}
			return whole, nil
		}
	}
	// The chunks themselves may be what splits the pool's room. Merging the small ones
	// first needs only small gaps, and leaves larger ones.
	for limit := 2 * minChunk; len(b.chunks) > 1; limit *= 2 {
		for i := 0; i+1 < len(b.chunks); i++ {
			if len(b.chunks[i].Bytes())+len(b.chunks[i+1].Bytes()) <= limit {
				b.merge(i)
			}
		}
	}
	if len(b.chunks) == 0 {
		return mpool.Buffer{}, b.err
	}
	if b.skip > 0 {
		copy(b.chunks[0].Bytes(), b.unread())
	}
	whole, err := b.pool.Realloc(b.chunks[0], size)
	if err != nil {
		return mpool.Buffer{}, b.fail(err)
	}
	b.forgetChunks()
	return whole, nil
}

// merge makes one chunk of chunk i and the next, or fails the buffer.
func (b *ChunkedBuffer) merge(i int) {
	first, second := b.chunks[i], b.chunks[i+1]
	at, extra := len(first.Bytes()), len(second.Bytes())
	var resized bool
	resize := func() (merged mpool.Buffer, err error) {
		merged, err = b.pool.Realloc(first, at+extra)
		resized = err == nil
		return merged, err
	}
	merged, err := resize()
	if errors.Is(err, mpool.ErrNoMemory) {
		merged, err = b.await(at+extra, extra, resize)
	}
	if err != nil {
		_ = b.fail(fmt.Errorf("making one Buffer of its chunks: %w", err)) // Detach returns b.err
		return
	}
	copy(merged.Bytes()[at:], second.Bytes())
	b.chunks = slices.Replace(b.chunks, i, i+2, merged)
	if !resized {
		copy(merged.Bytes(), first.Bytes())
		b.free(first)
	}
	b.free(second)
}

// Close frees the contents, and does nothing the second time. Other calls then fail with [fs.ErrClosed].
func (b *ChunkedBuffer) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.err = errBufferClosed
	return b.freeChunks()
}

// unwritten returns the spare part of the last chunk.
func (b *ChunkedBuffer) unwritten() []byte {
	last := b.chunks[len(b.chunks)-1].Bytes()
	return last[len(last)-b.spare:]
}

// unread returns the contents of the first chunk.
func (b *ChunkedBuffer) unread() []byte {
	rest := b.chunks[0].Bytes()[b.skip:]
	return rest[:min(len(rest), b.length())]
}

// consume drops n bytes of the first chunk, and frees it if they were its last.
func (b *ChunkedBuffer) consume(n int) {
	if b.skip += n; len(b.unread()) > 0 {
		return
	}
	first := b.chunks[0]
	b.chunks, b.held, b.skip = b.chunks[1:], b.held-len(first.Bytes()), 0
	if len(b.chunks) == 0 {
		b.forgetChunks()
	}
	b.free(first)
}

func (b *ChunkedBuffer) free(chunk mpool.Buffer) {
	if err := b.pool.Free(chunk); err != nil && b.err == nil {
		_ = b.fail(err) // callers return b.err
	}
}

// fail frees the contents, and makes cause the error of every later call.
func (b *ChunkedBuffer) fail(cause error) error {
	b.err = fmt.Errorf("a ChunkedBuffer dropped its %d bytes: %w", b.length(), cause)
	if err := b.freeChunks(); err != nil {
		b.err = errors.Join(b.err, err)
	}
	return b.err
}

func (b *ChunkedBuffer) freeChunks() (first error) {
	for _, chunk := range b.chunks {
		first = cmp.Or(first, b.pool.Free(chunk))
	}
	b.forgetChunks()
	return first
}

func (b *ChunkedBuffer) forgetChunks() { b.chunks, b.held, b.skip, b.spare = nil, 0, 0, 0 }
