package sm_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

func FuzzReadHead(f *testing.F) {
	for _, fixture := range loadFixtures(f) {
		sound := fixture.meta[:format.HeadSize]
		f.Add(sound, false)
		f.Add(sound[:20], false)
		for at := range sound {
			damaged := bytes.Clone(sound)
			damaged[at] ^= 0x80
			f.Add(damaged, true)
		}
	}
	f.Fuzz(func(t *testing.T, header []byte, mendChecksum bool) {
		const checksumAt = 60
		if header = bytes.Clone(header); mendChecksum && len(header) >= format.HeadSize {
			binary.LittleEndian.PutUint32(header[checksumAt:], crc32.ChecksumIEEE(header[:checksumAt]))
		}
		head, err := format.ReadHead(header)
		if err != nil && !errors.Is(err, mpool.ErrCorrupt) {
			t.Fatalf("got %v, want ErrCorrupt", err)
		}
		if err != nil || head.Phase != format.Ready {
			return
		}
		id := head.Identity
		if size, fixed := id.MetadataSize(), id.FixedMetadata(4096); id.ID == 0 || id.Size <= 0 || id.TransitTTL < 0 || fixed <= 0 || size < fixed {
			t.Fatalf("accepted %+v, whose metadata has %d bytes, %d of them fixed", id, size, fixed)
		}
		id.Size = id.FirstSize // which is what a new segment has
		written := make([]byte, fixtureSize)
		id.Write(written)
		format.SetPhase(written, format.Ready)
		if again, err := format.ReadHead(written); err != nil || again.Identity != id {
			t.Fatalf("%+v was read back as %+v (error: %v)", id, again, err)
		}
	})
}

// wordsInUse returns the offsets of the words that are set, and of their
// neighbours. Of a run of like entries it takes only the start.
func wordsInUse(meta []byte, from int) (offsets []int) {
	word := func(at int) uint64 {
		if at < 0 {
			return 0
		}
		return binary.LittleEndian.Uint64(meta[at:])
	}
	for at := from; at < len(meta); at += 8 {
		if word(at)|word(at-8) != 0 && (word(at) != word(at-32) || word(at-8) != word(at-40)) {
			offsets = append(offsets, at)
		}
	}
	return offsets
}

func FuzzNoDamagedWordMakesAPeerFaultOrLoop(f *testing.F) {
	type target struct {
		sound   fixture
		inNames bool
		at      int
	}
	var targets []target
	for _, sound := range loadFixtures(f) {
		for _, at := range wordsInUse(sound.meta[:min(len(sound.meta), queueAreaAt())], format.HeadSize-16) {
			targets = append(targets, target{sound, false, at})
		}
		for _, at := range wordsInUse(sound.nameArea, 0) {
			targets = append(targets, target{sound, true, at})
		}
	}
	random := rand.New(rand.NewPCG(1, 1))
	stride := 1
	if testenv.Quick() {
		stride = 7
	}
	for i := 0; i < len(targets); i += stride {
		f.Add(uint(i), random.Uint64())
		f.Add(uint(i), uint64(1)<<random.IntN(45))
	}
	f.Fuzz(func(t *testing.T, which uint, flips uint64) {
		chosen := targets[which%uint(len(targets))]
		at, sound, damaged := chosen.at, chosen.sound, chosen.sound
		part := &damaged.meta
		if chosen.inNames {
			part = &damaged.nameArea
		}
		*part = bytes.Clone(*part)
		binary.LittleEndian.PutUint64((*part)[at:], binary.LittleEndian.Uint64((*part)[at:])^flips)
		if chosen.inNames {
			at += int(sound.names.AreaAt)
		}
		// A goroutine that loops cannot be failed in any gentler way.
		defer time.AfterFunc(time.Minute, func() { panic(fmt.Sprintf("a peer loops after %#x was flipped at %d", flips, at)) }).Stop()
		pool, err := sm.Open(damaged.unpack(t))
		if err == nil {
			if len(sound.queues.Queues) > 0 {
				err = errors.Join(openEnds(pool, sound.queues).exercise(), sound.names.exercise(pool))
			}
			err = errors.Join(err, exercise(pool, damaged.blocks))
		}
		if errors.Is(err, errOutside) {
			t.Fatalf("after %#x was flipped at %d: %v", flips, at, err)
		}
	})
}

var errOutside = errors.New("a buffer reaches outside the segment")

func checkInside(pool mpool.Mpool, b mpool.Buffer) error {
	where, err := mpool.Locate(pool, b)
	end, size := where.Offset+int64(where.Size), int64(fixtureSize)
	if end > size { // it may have grown
		size = must(os.Stat(where.Path)).Size()
	}
	if err == nil && (where.Offset < 0 || end > size) {
		return errOutside
	}
	return nil
}

// exercise calls everything, and goes on after errors, which damage may cause.
func exercise(pool mpool.Mpool, blocks []block) error {
	var errs []error
	var held []mpool.Buffer
	keep := func(b mpool.Buffer, err error) bool {
		if err == nil {
			err = checkInside(pool, b)
		}
		if err != nil {
			errs = append(errs, err)
			return false
		}
		clear(b.Bytes())
		held = append(held, b)
		return true
	}
	for _, b := range blocks {
		keep(mpool.Import(pool, b.Handle))
	}
	for _, size := range []int{100, 1000, 200_000, 5000} {
		for i := 0; i < 600 && keep(pool.Alloc(size, 0)); i++ {
			if i == 0 {
				h, _ := mpool.Share(pool, held[len(held)-1]) // Import reports a failure
				keep(mpool.Import(pool, h))
			}
		}
	}
	for _, b := range held {
		errs = append(errs, pool.Free(b))
	}
	keep(pool.Alloc(fixtureSize, 0))
	_, err := mpool.StatsOf(pool)
	return errors.Join(append(errs, err, mpool.Trim(pool), pool.Finalize())...)
}
