package sm_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

func wordsOf[T any](v ...*T) (words []*uint64) {
	for _, v := range v {
		for at := uintptr(0); at < unsafe.Sizeof(*v); at += 8 {
			words = append(words, (*uint64)(unsafe.Add(unsafe.Pointer(v), at)))
		}
	}
	return words
}

func wordsIn[T any](list []T) (words []*uint64) {
	for i := range list {
		words = append(words, wordsOf(&list[i])...)
	}
	return words
}

// placesIn returns, by kind, the words of the labels, the waits, the names, and all that a resize brings into use.
func placesIn(mapped []byte) [][]*uint64 {
	meta := format.NewMeta(mapped, must(format.ReadHead(mapped)).Identity)
	names := format.NewNameArea(mapped[nameAreaAt():], fixtureMaxSize)
	for i := range 3 { // so that their waits count
		meta.Header.Slots[i].WaitsUntil.Write(uint64(format.UnixMilli() + format.WaitLease.Milliseconds()))
	}
	return [][]*uint64{
		wordsIn(meta.Header.Info[:3]),
		wordsIn(meta.Header.Slots[:3]),
		wordsIn(meta.Units[fixtureSize/format.UnitSize-2:]),
		wordsOf(&meta.Used[0], &meta.Backed[0], &meta.Touched[0], &meta.Dirty[0], &meta.Used[1], &meta.Backed[1], &meta.Dirty[1]),
		wordsOf(&names.Seed, &names.EntriesUsed, &names.Waiters[0], &names.Taken[0], &names.Taken[1], &names.Tailed[0]),
		wordsIn(names.Buckets()),
		wordsIn(names.Entry[:12]),
		wordsIn(meta.Record[:12]),
	}
}

// Each four bytes of edits change a word under a living peer: its kind, which one, how, and by what.
func FuzzNoDamageToLabelsNamesOrNewRoomMakesAPeerFaultOrLoop(f *testing.F) {
	sound := loadFixtures(f)[format.Version-1]
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 30 {
		edits := make([]byte, 4*(i%8))
		for i := range edits {
			edits[i] = byte(random.IntN(256))
		}
		f.Add(edits, uint8(random.IntN(2)*random.IntN(40)), fixtureSize+random.IntN(fixtureSize+fixtureSize/4))
	}
	f.Fuzz(func(t *testing.T, edits []byte, unitsBefore uint8, sizeAfter int) {
		options := sound.unpack(t)
		// A goroutine that loops cannot be failed in any gentler way.
		defer time.AfterFunc(time.Minute, func() { panic(fmt.Sprintf("a peer loops after the edits %x", edits)) }).Stop()
		early := must(sm.Open(options))
		resize(t, early, options, fixtureSize+int(unitsBefore)*format.UnitSize, true)

		file := must(os.OpenFile(fixturePath(options.Dir, "meta"), os.O_RDWR, 0))
		mapped := must(unix.Mmap(int(file.Fd()), 0, int(must(file.Stat()).Size()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
		places, damaged := placesIn(mapped), len(edits) >= 4
		for e := edits[:min(len(edits), 64)]; len(e) >= 4; e = e[4:] {
			words, n := places[int(e[0])%len(places)], uint64(e[3])
			word := words[int(e[1])%len(words)]
			values := [...]uint64{0, ^uint64(0), n, *word + 1, *word - 1, *word ^ 1<<(n%64), *word ^ n<<24, n * 0x0101010101010101, *words[int(n)%len(words)], uint64(1)<<(n%64) | n}
			*word = values[int(e[2])%len(values)]
		}
		testenv.Must(t, errors.Join(unix.Munmap(mapped), file.Close()))

		inspect := func() {
			// Each reports a panic as ErrCorrupt, and damage as problems.
			must(shmfile.Survey(options.Dir, fixtureName, 7, true))
			report := must(shmfile.Inspect(options.Dir, fixtureName, true))
			if !damaged && len(report.Problems) > 0 {
				t.Errorf("a sound segment has the problems %q", report.Problems)
			}
			for _, peer := range report.Peers {
				if format.CleanLabel(peer.Label) != peer.Label {
					t.Errorf("a label is %q", peer.Label)
				}
			}
		}
		inspect()
		resize(t, early, options, sizeAfter, !damaged)
		errs := []error{sound.names.exercise(early)}
		if late, err := sm.Open(options); err == nil {
			errs = append(errs, sound.names.exercise(late), exercise(late, sound.blocks))
		} else if !errors.Is(err, mpool.ErrCorrupt) && !errors.Is(err, mpool.ErrNoMemory) {
			t.Errorf("Open failed with %v", err)
		}
		inspect()
		if errors.Is(errors.Join(append(errs, exercise(early, nil))...), errOutside) {
			t.Error(errOutside)
		}
	})
}

// resize wants the size that was asked for, or else an error and the old one.
func resize(t *testing.T, pool mpool.Mpool, options sm.Options, size int, sound bool) {
	t.Helper()
	now := func() int { return must(shmfile.Inspect(options.Dir, fixtureName, false)).Size }
	want := now()
	valid := want-format.UnitSize < size && size <= fixtureMaxSize
	err := sm.Resize(pool, size)
	if err == nil {
		want = (size + format.UnitSize - 1) &^ (format.UnitSize - 1)
	}
	if got := now(); got != want || err == nil && !valid || err != nil && valid && sound {
		t.Fatalf("after a Resize to %d the pool has %d bytes, want %d (error: %v)", size, got, want, err)
	}
}
