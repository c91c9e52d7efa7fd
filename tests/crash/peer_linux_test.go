package crash

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

const (
	segmentName = "crash"
	unit        = format.UnitSize
)

func segmentDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp(shmfile.DefaultDir, "mcapool-test-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	return dir
}

// hold is a buffer with a pattern that no other has.
type hold struct {
	mpool.Buffer
	tag uint64
}

// Blocks start at multiples of 64 bytes, so two that overlap share a marked word.
const markEvery = 64

func (h *hold) stamp() {
	h.tag = rand.Uint64()
	mem := h.Bytes()
	for at := 0; at+8 <= len(mem); at += markEvery {
		binary.LittleEndian.PutUint64(mem[at:], h.tag+uint64(at))
	}
}

func (h *hold) verify(size int) {
	mem := h.Bytes()[:size]
	for at := 0; at+8 <= len(mem); at += markEvery {
		if got := binary.LittleEndian.Uint64(mem[at:]); got != h.tag+uint64(at) {
			failf("a held buffer of %d bytes has %#x at %d instead of %#x: it was granted twice or lost its pages",
				len(h.Bytes()), got, at, h.tag+uint64(at))
		}
	}
}

// parcel is a handle, and what its block must contain.
type parcel struct {
	Handle   mpool.Handle
	Tag      uint64
	Size     int
	Transfer bool
}

// peer uses a pool, and checks each buffer's pattern whenever it parts with it.
// Its methods return nil or false for the refusals that other peers can cause.
type peer struct {
	pool  mpool.Mpool
	holds []*hold
}

func join(options sm.Options) *peer { return &peer{pool: must(sm.Open(options))} }

func granted(err error, excuses ...error) bool {
	if !slices.ContainsFunc(excuses, func(excuse error) bool { return errors.Is(err, excuse) }) {
		ok(err)
	}
	return err == nil
}

func (p *peer) keep(b mpool.Buffer, err error) *hold {
	if !granted(err, mpool.ErrNoMemory) {
		return nil
	}
	h := &hold{Buffer: b}
	h.stamp()
	p.holds = append(p.holds, h)
	return h
}

func (p *peer) alloc(size int) *hold { return p.keep(p.pool.Alloc(size, 0)) }

// fill allocates until it is refused.
func (p *peer) fill(size int) (got []*hold) {
	for h := p.alloc(size); h != nil; h = p.alloc(size) {
		got = append(got, h)
	}
	return got
}

func (p *peer) forget(h *hold) {
	p.holds = slices.DeleteFunc(p.holds, func(other *hold) bool { return other == h })
}

func (p *peer) free(holds ...*hold) {
	for _, h := range slices.Clone(holds) {
		h.verify(len(h.Bytes()))
		p.forget(h)
		ok(p.pool.Free(h.Buffer))
	}
}

func (p *peer) realloc(h *hold, size int) bool {
	kept := min(size, len(h.Bytes()))
	b, err := p.pool.Realloc(h.Buffer, size)
	if !granted(err, mpool.ErrNoMemory, mpool.ErrInvalid) {
		return false
	}
	h.Buffer = b
	h.verify(kept)
	h.stamp()
	return true
}

func (p *peer) share(h *hold) parcel {
	return parcel{Handle: must(mpool.Share(p.pool, h.Buffer)), Tag: h.tag, Size: len(h.Bytes())}
}

func (p *peer) transfer(h *hold) (parcel, bool) {
	h.verify(len(h.Bytes()))
	handle, err := mpool.Transfer(p.pool, h.Buffer)
	if !granted(err, mpool.ErrInvalid) {
		return parcel{}, false
	}
	p.forget(h)
	return parcel{Handle: handle, Tag: h.tag, Size: len(h.Bytes()), Transfer: true}, true
}

// receive stamps a transferred block anew, so that a second receiver is caught.
func (p *peer) receive(sent parcel) *hold {
	b, err := mpool.Import(p.pool, sent.Handle)
	if !granted(err, mpool.ErrStale) {
		return nil
	}
	if len(b.Bytes()) != sent.Size {
		failf("imported %d bytes of a buffer of %d", len(b.Bytes()), sent.Size)
	}
	h := &hold{b, sent.Tag}
	h.verify(sent.Size)
	if sent.Transfer {
		h.stamp()
	}
	p.holds = append(p.holds, h)
	return h
}

func (p *peer) verify() {
	for _, h := range p.holds {
		h.verify(len(h.Bytes()))
	}
}

// finalize leaves with whatever is held, which must keep its contents.
func (p *peer) finalize() {
	if err := p.pool.Finalize(); granted(err, mpool.ErrLeak) != (len(p.holds) == 0) {
		failf("Finalize with %d holds: %v", len(p.holds), err)
	}
	p.verify()
	p.holds = nil
}

// audit shows that no byte is lost: once the only living peer has freed its
// holds and the transfers have expired, one buffer can have the whole pool.
func (p *peer) audit(o sm.Options, ttl time.Duration) {
	p.free(p.holds...)
	if check(o.Dir).Transit.Buffers > 0 {
		time.Sleep(ttl + 20*time.Millisecond) // deadlines are in hundredths of a second
	}
	whole, err := p.pool.Alloc(o.Size, 0)
	if err != nil {
		failf("memory was lost: %w: %+v", err, check(o.Dir).Usage)
	}
	must(mpool.StatsOf(p.pool)) // it recovers the dead who held nothing
	report := check(o.Dir)
	if report.Live.Buffers != 1 || len(report.Peers) != 1 || report.CommittedBytes != int64(o.Size) {
		failf("with one peer that holds the whole pool, the segment has %+v", report.Usage)
	}
	checkBacked(report)
	ok(p.pool.Free(whole))
}

func check(dir string) shmfile.Report { return sound(shmfile.Inspect(dir, segmentName, true)) }

func sound(report shmfile.Report, err error) shmfile.Report {
	ok(err)
	if len(report.Problems) > 0 {
		failf("the checker found: %s", strings.Join(report.Problems, "; "))
	}
	return report
}

// checkBacked catches what would be SIGBUS on a full tmpfs. No peer may be running.
func checkBacked(report shmfile.Report) {
	if backed := backedBytes(report); backed < report.CommittedBytes {
		failf("%d bytes count as committed, but only %d have pages", report.CommittedBytes, backed)
	}
}

func backedBytes(report shmfile.Report) int64 {
	return must(os.Stat(report.DataPath)).Sys().(*syscall.Stat_t).Blocks * 512
}

func metaPath(report shmfile.Report) string {
	return strings.TrimSuffix(report.DataPath, ".data") + ".meta"
}

func checkEmpty(dir string) {
	if left := must(os.ReadDir(dir)); len(left) > 0 {
		failf("the last peer left %v behind", left)
	}
}
