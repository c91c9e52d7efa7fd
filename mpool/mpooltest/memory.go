package mpooltest

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/mcapool/mcapool/mpool"
)

// period is prime, so a pattern that is shifted by whole pages does not match.
const period = 65521

var noise = sync.OnceValue(func() []byte {
	b := make([]byte, 2*period)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // never fails
	return b
})

func pattern(seed int) []byte { return noise()[seed%period:][:period] }

// write and read are the suite's only ways to a buffer's bytes. Like fill, checkFill and
// checkWritable, any goroutine may call them.
func (p *pool) write(dst, src []byte) {
	n := min(len(dst), len(src))
	if p.config.Copy == nil {
		copy(dst, src)
	} else if n > 0 {
		if err := p.config.Copy(dst[:n], src[:n]); err != nil {
			p.t.Errorf("Config.Copy of %d bytes: %v", n, err)
		}
	}
}

func (p *pool) read(mem []byte) []byte {
	if p.config.Copy == nil {
		return mem
	}
	readable := make([]byte, len(mem))
	p.write(readable, mem)
	return readable
}

// fill writes seed's pattern to mem, so that each prefix can be verified by itself.
func (p *pool) fill(mem []byte, seed int) {
	for chunk := range slices.Chunk(mem, period) {
		p.write(chunk, pattern(seed))
	}
}

func (p *pool) checkFill(mem []byte, seed int) error {
	offset := 0
	for chunk := range slices.Chunk(mem, period) {
		if !bytes.HasPrefix(pattern(seed), p.read(chunk)) {
			return fmt.Errorf("bytes %d to %d of %d are not what was written", offset, offset+len(chunk), len(mem))
		}
		offset += len(chunk)
	}
	return nil
}

func (p *pool) intact(what string, b mpool.Buffer, seed int) {
	p.t.Helper()
	ok(p.t, what, p.checkFill(b.Bytes(), seed))
}

func checkShape(b mpool.Buffer, size, align int) error {
	align = cmp.Or(align, defaultAlign)
	switch mem := b.Bytes(); {
	case len(mem) != size || cap(mem) != size:
		return fmt.Errorf("the buffer has length %d and capacity %d, want %d", len(mem), cap(mem), size)
	case size == 0 && b != mpool.Buffer{}:
		return fmt.Errorf("got an empty buffer at %#x, want the zero Buffer", b.Addr())
	case b.Addr()%uintptr(align) != 0:
		return fmt.Errorf("address %#x is not a multiple of %d", b.Addr(), align)
	}
	return nil
}

func checkDisjoint(buffers []mpool.Buffer) error {
	sorted := slices.SortedFunc(slices.Values(buffers), func(a, b mpool.Buffer) int { return cmp.Compare(a.Addr(), b.Addr()) })
	for i := 1; i < len(sorted); i++ {
		if a, b := sorted[i-1], sorted[i]; a.Addr()+uintptr(len(a.Bytes())) > b.Addr() {
			return fmt.Errorf("the %d bytes at %#x overlap the buffer at %#x", len(a.Bytes()), a.Addr(), b.Addr())
		}
	}
	return nil
}

// catchFault turns a panic or a memory fault in f into an error, so that the
// checks after it still run.
func catchFault(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v\n%s", r, debug.Stack())
		}
	}()
	return f()
}

func (p *pool) checkWritable(b mpool.Buffer, seed int) error {
	return catchFault(func() error {
		p.fill(b.Bytes(), seed)
		return p.checkFill(b.Bytes(), seed)
	})
}
