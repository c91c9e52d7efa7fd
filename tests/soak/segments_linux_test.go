package soak

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm/segment"
)

// reference is a raw segment whose control area has a stamp, and the pieces that
// its Alloc has granted.
type reference struct {
	*segment.Segment
	stamp   stamp
	pieces  []piece
	path    string // of a file that this reference created
	adopted []byte
}

type piece struct {
	mem   []byte
	stamp stamp
}

// segmentUser is user for raw segments.
type segmentUser struct {
	*worker
	lane  int
	rng   *rand.Rand
	open  []*reference
	stale []string // files that Close said it could not remove
}

func (w *worker) useSegments(lane int, rng *rand.Rand) {
	var running sync.WaitGroup
	for range users {
		u := &segmentUser{worker: w, lane: lane, rng: rand.New(rand.NewPCG(rng.Uint64(), 0))}
		running.Go(u.run)
	}
	running.Wait()
}

func (u *segmentUser) run() {
	for !u.calm.Load() {
		u.step(pick(u.rng, func() { u.granted("Create", u.create(), u.shortage()...) }, u.attach, u.attach, u.alloc, u.alloc, u.alloc, u.unlink))
		if len(u.open) > 3 {
			u.step(u.close)
		}
	}
	ok(u.create())
	for len(u.open) > 0 {
		u.step(u.close)
	}
	for _, path := range u.stale {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			ok(err)
		}
	}
}

func (u *segmentUser) create() (err error) {
	r := &reference{stamp: stamp(u.rng.Uint64())}
	o := segment.Options{ControlSize: upTo(u.rng, 8*kib), Backing: pick(u.rng, segment.File, segment.SystemV)}
	if o.Backing == segment.File {
		o.Dir, o.Name = u.home(), fmt.Sprintf("mcapool-%x", r.stamp)
		r.path = filepath.Join(o.Dir, o.Name)
	}
	if size := upTo(u.rng, 256*kib); u.rng.IntN(4) > 0 {
		o.DataSize, o.Align = size, pick(u.rng, 0, 2*mib)
		r.Segment, err = segment.Create(o)
	} else {
		err = r.adopt(sys.RoundUp(size, sys.PageSize), o)
		if err != nil && u.under(failingCalls, fewDescriptors) {
			u.stale = append(u.stale, r.path)
		}
	}
	if err != nil {
		return err
	}
	u.board.pools.Add(1)
	r.stamp.write(r.Control())
	u.notice().post(r.Descriptor().String(), r.stamp)
	u.open = append(u.open, r)
	return nil
}

func (r *reference) adopt(size int, o segment.Options) (err error) {
	if r.adopted, err = sys.MapPrivate(size, sys.PageSize); err != nil {
		return err
	}
	r.stamp.write(r.adopted)
	if r.Segment, err = segment.Adopt(r.adopted, o); !r.stamp.fills(r.adopted) {
		failf("Adopt changed the memory (error: %v)", err)
	}
	if err != nil {
		return errors.Join(err, sys.Unmap(r.adopted))
	}
	return nil
}

func (u *segmentUser) notice() *notice {
	notices := &u.board.notices[u.lane]
	return &notices[u.rng.IntN(len(notices))]
}

func (u *segmentUser) attach() {
	text, stamp, whole := u.notice().read()
	if !whole {
		return
	}
	d, err := segment.ParseDescriptor(text)
	ok(err)
	if s, err := segment.Attach(d); u.granted("Attach", err, u.shortage(mpool.ErrStale)...) {
		u.open = append(u.open, &reference{Segment: s, stamp: stamp})
	}
}

func (u *segmentUser) alloc() {
	if len(u.open) == 0 {
		return
	}
	r := pick(u.rng, u.open...)
	if mem, _, err := r.Alloc(upTo(u.rng, 16*kib), 0); u.granted("Alloc", err, mpool.ErrNoMemory, mpool.ErrTooLarge) {
		p := piece{mem, stamp(u.rng.Uint64())}
		p.stamp.write(mem)
		r.pieces = append(r.pieces, p)
	}
}

func (u *segmentUser) unlink() {
	if len(u.open) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	err := pick(u.rng, u.open...).UnlinkAfter(ctx, 1+u.rng.IntN(3))
	u.granted("UnlinkAfter", err, u.failure(context.DeadlineExceeded, mpool.ErrStale, mpool.ErrUnavailable)...)
}

func (u *segmentUser) close() {
	i := u.rng.IntN(len(u.open))
	r := u.open[i]
	u.open = slices.Delete(u.open, i, i+1)
	r.verify(piece{r.Control(), r.stamp})
	// Close may ask to be called again, and does nothing once it has ended the reference.
	for !u.granted("Close", r.Close(), u.failure(mpool.ErrUnavailable)...) {
		u.stale = append(u.stale, r.path)
	}
	if r.adopted != nil {
		r.verify()
		u.granted("munmap", sys.Unmap(r.adopted), u.failure()...)
	}
}

func (r *reference) verify(more ...piece) {
	for _, p := range append(more, r.pieces...) {
		if !p.stamp.fills(p.mem) {
			failf("%d bytes of the segment %v lost their stamp", len(p.mem), r.Descriptor())
		}
	}
}
