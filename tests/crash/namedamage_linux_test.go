package crash

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"testing"
	"time"
	"unsafe"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/names"
	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

// A ward is a pool to be damaged. It has names of every kind, and a peer that leaves with a
// load, a claim and a removal unfinished, which takes the steps of recovery.
type ward struct {
	*keeper
	options sm.Options
	area    *names.Area
	leaver  *peer
}

// wardEntries has those in use, and the next.
const wardEntries = firstPlain + 4

func withWard(dir string, log *history, use func(*ward)) error {
	return attempt(func() {
		options := sm.Options{Name: segmentName, Dir: must(os.MkdirTemp(dir, "")), Size: 4 * unit, OnDemand: true}
		w := &ward{keeper: newKeeper(join(options), log, 1), options: options, leaver: join(options)}
		w.fixSeed()
		w.area = w.nameArea()
		w.putNew(4096, subject, predecessor, successor, longName)
		w.put(twin, w.get(subject))
		w.putNew(4096, firstPlain)
		a := w.leaver.nameArea()
		must(a.Insert(must(a.Claim("loading", nil, true)), "loading", ifMissing))
		must(a.Claim("claimed", nil, false))
		link := &a.Entry[firstPlain].Link
		link.Store(link.Load().Then(format.NodeRemoved, a.Slot, link.Load().Next()))
		use(w)
		_, _ = w.leaver.pool.Finalize(), w.pool.Finalize()
		log.reset()
		ok(os.RemoveAll(options.Dir))
	})
}

// cells returns the words that a call could read, with the links first.
func (w *ward) cells() (cells []*format.Cell, links int) {
	a := w.area
	for b := range a.Buckets() {
		if a.Bucket[b].Load() != 0 || b == a.BucketOf(a.Hash("new")) {
			cells = append(cells, (*format.Cell)(unsafe.Pointer(&a.Bucket[b])))
		}
	}
	for i := range wardEntries {
		cells = append(cells, (*format.Cell)(unsafe.Pointer(&a.Entry[i].Link)))
	}
	links = len(cells)
	cells = append(cells, &a.Meta.Header.Names, &a.Seed, &a.EntriesUsed, &a.Waiters[0], &a.Waiters[len(a.Waiters)-1], &a.Taken[0], &a.Tailed[0])
	for i := range wardEntries - 1 {
		e := &a.Entry[i]
		cells = append(cells, &e.Key, &e.Label, &e.Word, &e.Block, &e.Stamp, &e.Lengths, &e.Text[0])
		if _, rec := a.Meta.BlockOf(&e.Hold); rec != nil {
			cells = append(cells, (*format.Cell)(unsafe.Pointer(&rec.Stored)))
		}
	}
	return cells, links
}

// exercise makes every call, before or after the recovery.
func (w *ward) exercise(recoverFirst bool) {
	accept := func(err error) { granted(err, mpool.ErrCorrupt, fs.ErrNotExist, context.DeadlineExceeded) }
	read := func(b mpool.Buffer, _ []byte, err error) {
		if accept(err); err != nil && b != (mpool.Buffer{}) {
			failf("a buffer came with the error %v", err)
		}
		clear(b.Bytes())
		_ = w.pool.Free(b) // it may have been freed under its name
	}
	must(shmfile.Inspect(w.options.Dir, segmentName, true))
	if recoverFirst {
		_ = w.leaver.pool.Finalize()
	}
	all := specialNames()
	for _, name := range append([]string{"new", "loading"}, all[:]...) {
		accept(w.store.Put(name+"+"[:min(1, 255-len(name))], mpool.Buffer{}, nil))
		read(w.store.Get(name))
		ctx, cancel := context.WithTimeout(context.Background(), 50*time.Microsecond)
		read(w.store.GetOrLoad(ctx, name, func() (mpool.Buffer, []byte, error) { return mpool.Buffer{}, nil, nil }))
		cancel()
		accept(w.store.Put(name, w.holds[0].Buffer, make([]byte, 200)))
		_, err := w.store.List("")
		accept(errors.Join(err, w.store.Delete(name)))
	}
	must(shmfile.Inspect(w.options.Dir, segmentName, true))
}

func TestNoDamagedWordOfTheNamesMakesAPeerFaultOrLoop(t *testing.T) {
	dir := segmentDir(t)
	log, file := newLog[history]()
	var words, links, tried int
	testenv.Must(t, withWard(dir, log, func(w *ward) {
		cells, n := w.cells()
		words, links = len(cells), n
	}))
	for word := range words {
		for change := range changesOf(0, word < links) {
			if tried++; testenv.Quick() && tried%4 != 0 {
				continue
			}
			var how string
			err := withWard(dir, log, func(w *ward) {
				cells, _ := w.cells()
				old := cells[word].Load()
				value := changesOf(old, word < links)[change]
				how = fmt.Sprintf("word %d from %#x to %#x", word, old, value)
				cells[word].Store(value)
				w.exercise((word+change)%2 == 0)
			})
			if err != nil {
				t.Fatalf("after changing %s: %v", how, err)
			}
		}
	}
	t.Logf("%d changes of %d words", tried, words)
	unmapLog(log)
	ok(file.Close())
}

// changesOf gives a link each state and each successor, which makes every loop.
func changesOf(old uint64, isLink bool) []uint64 {
	values := []uint64{0, ^uint64(0), old + 1, old - 1, old ^ 1<<8, old ^ 1<<22, old ^ 1<<55}
	if w := format.LinkWord(old); isLink {
		values = append(values, old^2, uint64(w.To(1)))
		for i := range wardEntries {
			values = append(values, uint64(w.Then(w.State(), w.Peer(), format.FirstEntry+i)))
		}
	}
	return values
}

func TestDamageThatAPeerMeetsAmongTheNamesIsErrCorrupt(t *testing.T) {
	dir := segmentDir(t)
	log, file := newLog[history]()
	point := func(w *ward, from, to int) {
		link := &w.area.Entry[from].Link
		link.Store(link.Load().To(format.FirstEntry + to))
	}
	get := func(w *ward) error {
		_, _, err := w.store.Get(nameOf(twin))
		return err
	}
	// The ward stores the subject first, and then its predecessor.
	for name, call := range map[string]func(*ward) error{
		"an entry that follows itself": func(w *ward) error { point(w, 0, 0); return get(w) },
		"a loop to a lower key":        func(w *ward) error { point(w, 0, 1); return get(w) },
		"a link past the table":        func(w *ward) error { point(w, 0, 500); return get(w) },
		"a link to the entry that Put takes": func(w *ward) error {
			point(w, 0, wardEntries-1)
			return w.store.Put(nameOf(twin), mpool.Buffer{}, nil)
		},
		"a buffer that is said to be loading": func(w *ward) error {
			w.area.Entry[0].Label.Set(1 << 8)
			_, _, err := w.store.Get(nameOf(subject))
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			testenv.Must(t, withWard(dir, log, func(w *ward) {
				if err := call(w); !errors.Is(err, mpool.ErrCorrupt) {
					failf("got %v, want ErrCorrupt", err)
				}
				if must(shmfile.Inspect(w.options.Dir, segmentName, true)).Problems == nil {
					failf("the checker found nothing")
				}
			}))
		})
	}
	unmapLog(log)
	ok(file.Close())
}

func ifMissing(e *format.NameEntry) bool { return e == nil }
