package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/mpool/store"
)

func TestABufferLastsUntilItsNameAndItsReadersHaveGone(t *testing.T) {
	for name, options := range map[string]sm.Options{"plain": {}, "debug": {Pool: base.Options{Debug: true}}, "on demand": {OnDemand: true}} {
		t.Run(name, func(t *testing.T) {
			s := newSegment(t, options)
			a, b := s.join(), s.join()
			a.put("k", "old")
			old, header, err := b.Get("k")
			a.put("k", "new")
			a.wantLive(2)
			b.gets("old")(old, header, err)
			a.wantLive(1)

			held, header, err := b.Get("k")
			a.ok(a.Delete("k"))
			a.fails(a.Delete("k"), fs.ErrNotExist, `"k"`)
			a.fails(errOf(b.Get("k")), fs.ErrNotExist, `"k"`)
			b.gets("new")(held, header, err)
			a.wantLive(0)
		})
	}
}

func TestEachNameAndMessageIsAHoldOfItsOwn(t *testing.T) {
	a := newSegment(t, sm.Options{}).join()
	b := a.buffer("x")
	a.ok(errors.Join(a.Put("one", b, []byte("x")), a.Put("two", b, []byte("x"))))
	_, err := a.pool.Realloc(b, 2)
	a.fails(err, mpool.ErrInvalid, "a name")
	a.ok(must(queue.OpenSender(a.pool, "q", queue.Options{})).TrySend(b, nil))
	m := must(must(queue.OpenReceiver(a.pool, "q", queue.Options{})).TryReceive())
	a.ok(errors.Join(a.Delete("one"), a.Put("received", m.Buffer, []byte("x")), m.Ack(), a.Delete("two")))
	a.gets("x")(a.Get("received"))
	a.ok(a.Delete("received"))
	a.wantLive(0)
}

func TestNamesAndHeadersOfEveryLengthComeBackWhole(t *testing.T) {
	a := newSegment(t, sm.Options{}).join()
	var want []store.Entry
	for n := 1; n <= store.MaxName; n++ {
		e := store.Entry{Name: strings.Repeat("\x00", n), Header: bytes.Repeat([]byte{byte(n)}, n*7%store.MaxHeader+1)}
		if n == store.MaxName {
			e.Header = bytes.Repeat([]byte{0xff}, store.MaxHeader)
		}
		want = append(want, e)
		a.ok(a.Put(e.Name, mpool.Buffer{}, e.Header))
	}
	for _, e := range want {
		if b, header, err := a.Get(e.Name); err != nil || b != (mpool.Buffer{}) || !bytes.Equal(header, e.Header) {
			t.Fatalf("a name of %d bytes gives %v, %x, %v", len(e.Name), b, header, err)
		}
	}
	if got := must(a.List(want[99].Name)); fmt.Sprint(got) != fmt.Sprint(want[99:]) {
		t.Errorf("List gives %d names, want %d, in order", len(got), len(want[99:]))
	}
}

func TestBadInputIsRefusedAndLosesNothing(t *testing.T) {
	s := newSegment(t, sm.Options{})
	a, other := s.join(), s.join()
	private := must(anon.Open(anon.Options{}))
	_, err := store.Open(private)
	a.fails(err, errors.ErrUnsupported, "sm component")
	a.ok(private.Finalize())
	_, err = store.Open(nil)
	a.fails(err, mpool.ErrInvalid, "nil")

	b, stale, foreign := a.buffer("new"), a.buffer("stale"), other.buffer("foreign")
	a.ok(a.pool.Free(stale))
	before := must(mpool.StatsOf(a.pool)).MetadataBytes
	refuse := func() {
		a.fails(a.Put("", b, nil), mpool.ErrInvalid, "1 to 255")
		a.fails(a.Put(strings.Repeat("k", 256), b, nil), mpool.ErrInvalid, "256 bytes")
		a.fails(a.Put("k", b, make([]byte, 257)), mpool.ErrInvalid, "257 bytes")
		a.fails(a.Put("k", stale, nil), mpool.ErrStale)
		a.fails(a.Put("k", foreign, nil), mpool.ErrInvalid)
		a.fails(errOf(a.Get("")), mpool.ErrInvalid)
		a.fails(a.Delete(""), mpool.ErrInvalid)
		a.fails(errOf(a.GetOrLoad(t.Context(), "k", nil)), mpool.ErrInvalid)
	}
	refuse()
	a.fails(errOf(a.Get("k")), fs.ErrNotExist)
	if after := must(mpool.StatsOf(a.pool)).MetadataBytes; after != before {
		t.Errorf("with no name, the metadata grew from %d to %d bytes", before, after)
	}
	a.put("k", "old")
	refuse()
	a.gets("old")(a.Get("k"))
	a.ok(errors.Join(a.pool.Free(must(a.pool.Realloc(b, 9))), other.pool.Free(foreign), a.pool.Finalize()))
	a.fails(errOf(a.Get("k")), mpool.ErrClosed)
	a.fails(a.Put("k", mpool.Buffer{}, nil), mpool.ErrClosed)
	a.fails(a.Delete("k"), mpool.ErrClosed)
}

func TestAFullTableRefusesOnlyPutAndLeavesRecordsForOthers(t *testing.T) {
	const most = 4 * mib / 1024 / 8 * 7
	a := newSegment(t, sm.Options{}).join()
	for i := range most {
		a.put(strconv.Itoa(i), strconv.Itoa(i))
	}
	b := a.buffer("one more")
	a.fails(a.Put("more", b, nil), mpool.ErrNoMemory, strconv.Itoa(most)+" names", "sm.size")
	must(mpool.Share(a.pool, b))
	a.ok(a.pool.Free(b))

	var filling []mpool.Buffer
	for size := mib; size >= 64; size /= 2 {
		for b, err := a.pool.Alloc(size, 0); err == nil; b, err = a.pool.Alloc(size, 0) {
			filling = append(filling, b)
		}
	}
	_, err := a.pool.Alloc(64, 0)
	a.fails(err, mpool.ErrNoMemory, "stored under names: 3584 buffers")
	for i := range most {
		a.gets(strconv.Itoa(i))(a.Get(strconv.Itoa(i)))
		a.ok(a.Delete(strconv.Itoa(i)))
	}
	a.wantLive(int64(len(filling)))
	for _, b := range filling {
		a.ok(a.pool.Free(b))
	}
}

func TestPeersThatComeAndGoDoNotGrowTheMetadata(t *testing.T) {
	s := newSegment(t, sm.Options{Size: 64 * mib})
	a := s.join()
	for i := range 5000 {
		a.put(strconv.Itoa(i), "x")
	}
	before := must(mpool.StatsOf(a.pool)).MetadataBytes
	for range 50 {
		b := s.join()
		b.put("k", "x")
		b.ok(b.pool.Finalize())
	}
	if grown := must(mpool.StatsOf(a.pool)).MetadataBytes - before; grown > mib/2 {
		t.Errorf("the metadata grew by %d bytes", grown)
	}
}

func TestASegmentStaysForItsNames(t *testing.T) {
	s := newSegment(t, sm.Options{})
	a := s.join()
	a.put("k", "kept")
	a.ok(a.pool.Finalize())
	a.fails(shmfile.Remove(s.options.Dir, s.options.Name, false, false), shmfile.ErrKept)

	b := s.join()
	b.gets("kept")(b.Get("k"))
	b.ok(errors.Join(b.Delete("k"), b.pool.Finalize()))
	_, err := s.inspect()
	s.fails(err, fs.ErrNotExist)
}

func TestFinalizeReportsNamesThatNobodyCanComeBackFor(t *testing.T) {
	pool := must(sm.Open(sm.Options{Backing: sm.Memfd, Size: mib}))
	if err := errors.Join(must(store.Open(pool)).Put("k", mpool.Buffer{}, nil), pool.Finalize()); !errors.Is(err, mpool.ErrLeak) {
		t.Errorf("Finalize says %v", err)
	}
}

func TestHooksSeeTheHoldsOfGet(t *testing.T) {
	a := newSegment(t, sm.Options{}).join()
	var began, ended int
	a.pool = mpool.Observe(a.pool, mpool.Hooks{Begin: func(mpool.Buffer) { began++ }, End: func(mpool.Buffer) { ended++ }})
	a.Store = must(store.Open(a.pool))
	for range 2 {
		a.gets("x")(a.GetOrLoad(t.Context(), "k", a.load("x")))
	}
	if began != 2 || ended != 2 {
		t.Errorf("%d holds began and %d ended, want 2", began, ended)
	}
}

func TestReadersAndListsSeeWholeEntriesWhileOthersChangeThem(t *testing.T) {
	s := newSegment(t, sm.Options{})
	a := s.join()
	var steady []string
	for i := range 20 {
		steady = append(steady, fmt.Sprintf("steady/%02d", i))
		a.put(steady[i], steady[i])
	}
	var wg sync.WaitGroup
	for seed, p := range []peer{a, a, s.join(), s.join()} {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			for n := range 5000 {
				name := "churn/" + strconv.Itoa(random.IntN(n/8+1))
				switch random.IntN(5) {
				case 0:
					name = steady[random.IntN(len(steady))]
					fallthrough
				case 1:
					p.put(name, name+strings.Repeat("+", random.IntN(100)))
				case 2:
					if err := p.Delete(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
						t.Error(err)
					}
				default:
					if b, header, err := p.Get(name); !errors.Is(err, fs.ErrNotExist) {
						p.gets(name+strings.Repeat("+", max(len(header)-len(name), 0)))(b, header, err)
					}
				}
				if n%100 == 0 && !slices.EqualFunc(must(p.List("steady/")), steady, func(e store.Entry, name string) bool { return e.Name == name && e.Size == len(e.Header) }) {
					t.Error("a list missed a name that was there throughout, or mixed two entries")
				}
			}
		})
	}
	wg.Wait()
	for _, e := range must(a.List("")) {
		a.ok(a.Delete(e.Name))
	}
	a.wantLive(0)
}
