package crash

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math/bits"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/internal/names"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/store"
)

// Names are known by number. With hashSeed, the first four are neighbours in one bucket.
const (
	subject = iota
	twin    // it has the subject's key
	predecessor
	successor
	longName
	firstPlain

	hashSeed = 12345
)

var specialNames = sync.OnceValue(func() (all [firstPlain]string) {
	size, _ := format.NameAreaSize(unit)
	a := format.NewNameArea(make([]byte, size), unit)
	a.Seed.Write(hashSeed)
	// A name's second word can undo what its first has done to the hash.
	mix := func(x uint64) uint64 {
		high, low := bits.Mul64(x, 0x9e3779b97f4a7c15)
		return high ^ low
	}
	for _, n := range []uint64{subject, twin} {
		all[n] = string(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, n), mix(mix(hashSeed^16)^n)^hashSeed))
	}
	key := a.Hash(all[subject])
	if a.Hash(all[twin]) != key {
		failf("the hash has changed, and the twins have different keys")
	}
	for i := 0; all[predecessor] == "" || all[successor] == ""; i++ {
		name := fmt.Sprint("near", i)
		if near := a.Hash(name); (near^key)>>56 == 0 && near < key {
			all[predecessor] = name
		} else if (near^key)>>56 == 0 {
			all[successor] = name
		}
	}
	all[longName] = strings.Repeat("n", store.MaxName)
	return all
})

func nameOf(n int) string {
	if n < firstPlain {
		return specialNames()[n]
	}
	return fmt.Sprint("name", n)
}

// A keeper is one goroutine's use of a peer's store, with each call logged in the history.
type keeper struct {
	*peer
	store   *store.Store
	history *history
	life    int32
}

func newKeeper(p *peer, h *history, life int32) *keeper {
	return &keeper{p, must(store.Open(p.pool)), h, life}
}

func (p *peer) nameArea() *names.Area {
	return must(must(heap.AccessTo(p.pool, "names")).Peer.Names(true))
}

// fixSeed comes before the first name.
func (p *peer) fixSeed() { p.nameArea().Seed.Store(hashSeed) }

// label returns a buffer's header: its tag and size, which the long name repeats.
func label(name string, tag uint64, size int) []byte {
	header := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, tag), uint64(size))
	return slices.Repeat(header, 1+len(name)/store.MaxName*int(tag%16))
}

// tagOf checks that a header belongs with the name and the size.
func tagOf(name string, size int, header []byte) uint64 {
	if len(header) < 8 || !slices.Equal(header, label(name, binary.LittleEndian.Uint64(header), size)) {
		failf("%q has %d bytes and the header %x", name, size, header)
	}
	return binary.LittleEndian.Uint64(header)
}

func (k *keeper) put(n int, h *hold) {
	name := nameOf(n)
	header := label(name, h.tag, len(h.Bytes()))
	c := k.history.begin(k.life, putCall, n, h.tag)
	ok(k.store.Put(name, h.Buffer, header))
	k.history.end(c, 0)
}

// putNew leaves each name as the only hold on a new block.
func (k *keeper) putNew(size int, names ...int) {
	for _, n := range names {
		h := k.alloc(size)
		k.put(n, h)
		k.free(h)
	}
}

// get returns nil for a missing name.
func (k *keeper) get(n int) *hold {
	c := k.history.begin(k.life, getCall, n, 0)
	b, header, err := k.store.Get(nameOf(n))
	if !granted(err, fs.ErrNotExist) {
		k.history.end(c, 0)
		return nil
	}
	return k.accept(c, b, header)
}

func (k *keeper) accept(c *call, b mpool.Buffer, header []byte) *hold {
	h := &hold{b, tagOf(nameOf(int(c.name)), len(b.Bytes()), header)}
	k.history.end(c, h.tag)
	h.verify(len(b.Bytes()))
	k.holds = append(k.holds, h)
	return h
}

func (k *keeper) remove(n int) (removed bool) {
	c := k.history.begin(k.life, deleteCall, n, 0)
	var found uint64
	if removed = granted(k.store.Delete(nameOf(n)), fs.ErrNotExist); removed {
		found = 1
	}
	k.history.end(c, found)
	return removed
}

var errLoad = errors.New("the load failed")

// getOrLoad returns nil if load does, or if another's load outlasts its patience.
func (k *keeper) getOrLoad(n int, patience time.Duration, load func() *hold) *hold {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	c := k.history.begin(k.life, loadCall, n, 0)
	b, header, err := k.store.GetOrLoad(ctx, nameOf(n), func() (mpool.Buffer, []byte, error) {
		h := load()
		if h == nil {
			return mpool.Buffer{}, nil, errLoad
		}
		k.forget(h)
		c.stores = h.tag
		return h.Buffer, label(nameOf(n), h.tag, len(h.Bytes())), nil
	})
	if !granted(err, errLoad, context.DeadlineExceeded) {
		c.method.Store(0)
		return nil
	}
	return k.accept(c, b, header)
}

// list returns the tag of each name.
func (k *keeper) list() map[string]uint64 {
	tags := map[string]uint64{}
	for _, e := range must(k.store.List("")) {
		tags[e.Name] = tagOf(e.Name, e.Size, e.Header)
	}
	return tags
}

// readAll gets the first so many names, which List must agree with. No other peer may be running.
func (k *keeper) readAll(count int) {
	listed := k.list()
	for n := range count {
		var tag uint64
		if h := k.get(n); h != nil {
			tag = h.tag
			k.free(h)
		}
		if listed[nameOf(n)] != tag {
			failf("name %d has the tag %x, but is listed with %x", n, tag, listed[nameOf(n)])
		}
	}
}

// deleteAll deletes the names, which must leave their area as empty as a new one once the dead are recovered.
func (k *keeper) deleteAll() {
	for _, e := range must(k.store.List("")) {
		ok(k.store.Delete(e.Name))
	}
	k.free(k.holds...)
	must(mpool.StatsOf(k.pool))
	a := k.nameArea()
	for i := range a.Entries() {
		if e := &a.Entry[i]; e.Link.Load().State() != format.NodeUnused || e.Load().State() != format.CellFree || a.Taken.Has(i) {
			failf("entry %d is left with the link %#x and the word %#x", i, e.Link.Load(), e.Load())
		}
	}
	for b := range a.Buckets() {
		if w := a.Bucket[b].Load(); w.Owned() || w.State() == format.NodeLinked && w.Next() >= format.FirstEntry {
			failf("bucket %d is left with the link %#x", b, w)
		}
	}
	for i := range a.Meta.Records() {
		if rec := &a.Meta.Record[i]; rec.Load().State() != format.RecordUnused || !rec.Unheld() {
			failf("record %d is left with the word %#x and the count %#x", i, rec.Load(), rec.Stored.Load())
		}
	}
}
