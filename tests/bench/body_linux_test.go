package bench

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/valyala/bytebufferpool"

	"github.com/mcapool/mcapool/mpool/adapt"
)

const (
	bodySize     = 7_000_000
	bodiesAtOnce = 8
)

// A bodyReader reads all of r into a buffer, and returns the function that gives that back.
type bodyReader func(r io.Reader) (n int64, release func() error, err error)

// BenchmarkBody reads bodies of 7 MB whose length is not known, each case in a fresh process.
// With sizes=same each has just that, and with sizes=mixed they are uniform within a half of it.
// Eight are held at a time, and the oldest is given back before the next is read. They come
// from memory in reads of up to 64 KiB, as from a socket but without the kernel's time.
//
// ns/body is the time for each, once the first sixteen have been read. resident-B is the growth
// of the resident size at the end, and peak-B that of the kernel's high-water mark.
//
// pool=bytebufferpool is at its best: it has calibrated itself, which takes 42,000 bodies,
// so no buffer ever grows, and no collection empties it. pool=bytebufferpool-new has not.
// pool=anon-detach also makes each body one Buffer.
func BenchmarkBody(b *testing.B) {
	for _, c := range []struct {
		name string
		open func(*testing.B) bodyReader
	}{
		{"bytebufferpool", func(*testing.B) bodyReader { return byteBufferReader(calibratedByteBuffers(bodySize * 3 / 2)) }},
		{"anon", func(b *testing.B) bodyReader { return chunkedReader(b, false) }},
		{"bytebufferpool-new", func(*testing.B) bodyReader { return byteBufferReader(new(bytebufferpool.Pool)) }},
		{"anon-detach", func(b *testing.B) bodyReader { return chunkedReader(b, true) }},
	} {
		runFreshTrial(b, "sizes=same/pool="+c.name, func(b *testing.B) figures { return readBodies(b, c.open, 0) })
		runFreshTrial(b, "sizes=mixed/pool="+c.name, func(b *testing.B) figures { return readBodies(b, c.open, bodySize/2) })
	}
}

func calibratedByteBuffers(largest int) *bytebufferpool.Pool {
	pool, untouched := new(bytebufferpool.Pool), make([]byte, largest)
	for range 42001 {
		pool.Put(&bytebufferpool.ByteBuffer{B: untouched})
	}
	runtime.GC() // two cycles empty its sync.Pool
	debug.FreeOSMemory()
	return pool
}

func byteBufferReader(pool *bytebufferpool.Pool) bodyReader {
	return func(r io.Reader) (int64, func() error, error) {
		body := pool.Get()
		n, err := body.ReadFrom(r)
		return n, func() error { pool.Put(body); return nil }, err
	}
}

func chunkedReader(b *testing.B, detach bool) bodyReader {
	pool := trialPool(b, "anon", 0)
	return func(r io.Reader) (int64, func() error, error) {
		body, err := adapt.NewChunkedBuffer(b.Context(), pool, adapt.ChunkedOptions{})
		if err != nil {
			return 0, nil, err
		}
		n, err := body.ReadFrom(r)
		if err != nil || !detach {
			return n, body.Close, err
		}
		whole, err := body.Detach()
		return n, func() error { return errors.Join(pool.Free(whole), body.Close()) }, err
	}
}

// packets is a reader whose source stays in the cache, as data that has just arrived does.
type packets struct {
	packet []byte
	rest   bytes.Reader
	left   int
}

func (p *packets) Read(to []byte) (int, error) {
	if p.rest.Len() == 0 {
		p.rest.Reset(p.packet[:min(p.left, len(p.packet))])
	}
	n, err := p.rest.Read(to)
	p.left -= n
	return n, err
}

func readBodies(b *testing.B, open func(*testing.B) bodyReader, spread int) figures {
	random := rand.New(rand.NewPCG(1, 2))
	source := &packets{packet: make([]byte, 64<<10)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(source.packet)
	debug.FreeOSMemory()
	before := statusBytes(b, "VmRSS")
	read := open(b)
	var held [bodiesAtOnce]func() error
	run := func(count int) {
		for i := range count {
			if release := held[i%bodiesAtOnce]; release != nil {
				must(b, release())
			}
			size := bodySize - spread + random.IntN(2*spread+1)
			source.left = size
			n, release, err := read(source)
			if err != nil || n != int64(size) {
				b.Fatalf("read %d bytes (error: %v)", n, err)
			}
			held[i%bodiesAtOnce] = release
		}
	}
	run(2 * bodiesAtOnce)
	count, began := scaledDown(512), time.Now()
	run(count)
	results := figures{"ns/body": float64(time.Since(began)) / float64(count)}
	results["resident-B"], results["peak-B"] = statusBytes(b, "VmRSS")-before, statusBytes(b, "VmHWM")-before
	for _, release := range held {
		must(b, release())
	}
	return results
}
