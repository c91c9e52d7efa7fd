package base_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/sm"
)

const (
	smallPool = 1 << 20
	remote    = mpool.RemoteWrite
)

func newDevice() *device { return &device{keys: map[uint32]grant{}} }

// reaches reports whether a remote key opens any of b.
func (d *device) reaches(b mpool.Buffer) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, g := range d.keys {
		if g.access&remote != 0 && raw.Overlaps(b.Bytes(), g.addr, g.size) {
			return true
		}
	}
	return false
}

// eachPool runs f on every kind of pool, with the keys made by that pool and by another.
func eachPool(t *testing.T, f func(t *testing.T, d *device, p, through mpool.Mpool)) {
	for _, kind := range []string{"bucket", "direct", "shared"} {
		for _, debug := range []bool{false, true} {
			for _, foreign := range []bool{false, true} {
				t.Run(fmt.Sprint(kind, " debug=", debug, " foreign=", foreign), func(t *testing.T) {
					d := newDevice()
					o := base.Options{Debug: debug}
					if !foreign {
						o.Registrar = d
					}
					var p mpool.Mpool
					if kind == "shared" {
						p = must(sm.Open(sm.Options{Dir: t.TempDir(), Size: smallPool, Pool: o}))
					} else {
						o.Allocator = base.Allocator(kind)
						p = must(base.New(base.Anonymous(), base.Spec{Size: smallPool}, o))
					}
					through := p
					if foreign {
						_, through = newHooked(d)
					}
					f(t, d, p, through)
					wantAllRoom(t, p)
					if h, ok := p.(interface{ Check() error }); ok {
						want(t, h.Check(), nil)
					}
					want(t, errors.Join(p.Finalize(), through.Finalize()), nil)
				})
			}
		}
	}
}

func wantAllRoom(t *testing.T, p mpool.Mpool) {
	t.Helper()
	b, err := p.Alloc(smallPool, 0)
	want(t, err, nil)
	want(t, p.Free(b), nil)
}

// fillPool has p grant all that it can, shows each buffer to check, and frees them.
func fillPool(t *testing.T, p mpool.Mpool, size int, check func(mpool.Buffer)) (granted int) {
	t.Helper()
	var all []mpool.Buffer
	for b, err := p.Alloc(size, 0); err == nil; b, err = p.Alloc(size, 0) {
		check(b)
		all = append(all, b)
	}
	for _, b := range all {
		want(t, p.Free(b), nil)
	}
	return len(all) * size
}

func wantNoKeyToNewBuffers(t *testing.T, d *device, p mpool.Mpool, size int) {
	t.Helper()
	if fillPool(t, p, size, func(b mpool.Buffer) {
		if d.reaches(b) {
			t.Fatal("a live key opens a new buffer")
		}
	}) == 0 {
		t.Fatal("the pool grants nothing")
	}
}

// wantKeptFrom fails unless peer is granted most of its segment, but not the block of
// a buffer that it has had.
func wantKeptFrom(t *testing.T, peer mpool.Mpool, had mpool.Buffer) {
	t.Helper()
	if granted := fillPool(t, peer, len(had.Bytes()), func(b mpool.Buffer) {
		if raw.Overlaps(b.Bytes(), had.Addr(), len(had.Bytes())) {
			t.Fatal("another peer was granted the block")
		}
	}); granted < smallPool*9/10 {
		t.Fatalf("another peer was granted only %d bytes", granted)
	}
}

func TestAFreedBlockComesBackWithItsLastKey(t *testing.T) {
	eachPool(t, func(t *testing.T, d *device, p, through mpool.Mpool) {
		for _, size := range []int{4000, 200 << 10} {
			b := must(p.Alloc(size, 0))
			whole, last := must(through.Register(b.Bytes(), remote)), must(through.Register(b.Bytes()[size-1:], remote))
			if found := must(mpool.Lookup(p, b.Bytes())); found != b {
				t.Fatal("Register changed the buffer that Lookup finds")
			}
			want(t, p.Free(b), nil)
			want(t, p.Free(b), mpool.ErrStale)
			want(t, through.Deregister(whole), nil)
			wantNoKeyToNewBuffers(t, d, p, size)
			if _, err := p.Alloc(smallPool, 0); !errors.Is(err, mpool.ErrNoMemory) || !strings.Contains(err.Error(), "until Deregister") {
				t.Fatalf("the refusal is %v", err)
			}
			if s := must(mpool.StatsOf(p)); s.LiveBuffers != 0 {
				t.Fatalf("nothing is held, and the pool has %+v", s)
			}
			want(t, through.Deregister(last), nil)
			wantAllRoom(t, p)
		}
	})
}

func TestFreeEndsAnIdleCachedPinAndWaitsForOneInUse(t *testing.T) {
	eachPool(t, func(t *testing.T, d *device, p, through mpool.Mpool) {
		b := must(p.Alloc(4000, 0))
		want(t, mpool.Cache(through, b.Bytes()), nil)
		idle, used := must(through.Register(b.Bytes(), remote)), must(through.Register(b.Bytes()[:10], remote))
		want(t, errors.Join(through.Deregister(idle), p.Free(b)), nil)
		if _, alive := d.grant(idle); alive {
			t.Fatal("the idle pin outlasted Free")
		}
		wantNoKeyToNewBuffers(t, d, p, 4000)
		want(t, through.Deregister(used), nil)
		if _, alive := d.grant(used); alive {
			t.Fatal("the pin of a freed buffer was cached")
		}
	})
}

func TestReallocLeavesNoPartOfARegisteredBlockToOthers(t *testing.T) {
	eachPool(t, func(t *testing.T, d *device, p, through mpool.Mpool) {
		// The last two have no room to move to.
		for _, sizes := range [][2]int{{4000, 0}, {4000, 9000}, {256 << 10, 10}, {128 << 10, 256 << 10}, {768 << 10, 512 << 10}, {768 << 10, 768 << 10}} {
			b := must(p.Alloc(sizes[0], 0))
			copy(b.Bytes(), "kept")
			r := must(through.Register(b.Bytes(), remote))
			resized, err := p.Realloc(b, sizes[1])
			if _, own := b.Registration(); errors.Is(err, mpool.ErrNoMemory) && own && strings.Contains(t.Name(), "direct") {
				resized, err = b, nil // a direct buffer with a pin of its own always moves
			}
			if want(t, err, nil); sizes[1] > 0 && string(resized.Bytes()[:4]) != "kept" {
				t.Fatalf("%v: the contents were lost", sizes)
			}
			wantNoKeyToNewBuffers(t, d, p, 4000)
			want(t, p.Free(resized), nil)
			wantNoKeyToNewBuffers(t, d, p, 4000)
			want(t, through.Deregister(r), nil)
			wantAllRoom(t, p)
		}
	})
}

func TestNoKeyFollowsABufferThatShrinksALittle(t *testing.T) {
	eachPool(t, func(t *testing.T, d *device, p, through mpool.Mpool) {
		b := must(p.Alloc(8000, 0))
		r := must(through.Register(b.Bytes(), remote))
		if b = must(p.Realloc(b, 7000)); d.reaches(b) {
			t.Error("the old key opens the new buffer")
		}
		want(t, errors.Join(through.Deregister(r), p.Free(b)), nil)
	})
}

func TestDebugModeRefusesToRegisterAFreedBuffer(t *testing.T) {
	p := must(base.New(base.Anonymous(), base.Spec{Size: smallPool}, base.Options{Debug: true}))
	b := must(p.Alloc(100, 0))
	want(t, p.Free(b), nil)
	_, err := p.Register(b.Bytes(), 0)
	want(t, err, mpool.ErrStale)
	want(t, p.Finalize(), nil)
}

func TestDeregisterWakesAnAllocationThatWaitsForTheBlock(t *testing.T) {
	eachPool(t, func(t *testing.T, _ *device, p, through mpool.Mpool) {
		b := must(p.Alloc(100, 0))
		r := must(through.Register(b.Bytes(), remote))
		want(t, p.Free(b), nil)
		var ending sync.WaitGroup
		defer ending.Wait()
		ending.Go(func() {
			time.Sleep(10 * time.Millisecond)
			if err := through.Deregister(r); err != nil {
				t.Error(err)
			}
		})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		want(t, p.Free(must(mpool.AllocContext(ctx, p, smallPool, 0))), nil)
	})
}

func TestPoolMemoryThatIsNotHeldCannotBeRegistered(t *testing.T) {
	d := newDevice()
	p := must(base.New(base.Anonymous(), base.Spec{Size: smallPool}, base.Options{Registrar: d}))
	a, b := must(p.Alloc(1024, 0)), must(p.Alloc(1024, 0))
	both := unsafe.Slice(&a.Bytes()[0], 2048)
	r := must(p.Register(both, remote))
	want(t, errors.Join(p.Free(a), p.Free(b)), nil)
	wantNoKeyToNewBuffers(t, d, p, 1024)
	for range 2 { // withheld, and then free
		_, err := p.Register(both, remote)
		want(t, err, mpool.ErrStale)
		_ = p.Deregister(r)
	}
	wantAllRoom(t, p)
	want(t, p.Finalize(), nil)
}

// twoPeers returns a peer that pins with the device, and one that does not.
func twoPeers(t *testing.T, r base.Registrar, debug bool) (p, peer mpool.Mpool) {
	o := sm.Options{Dir: t.TempDir(), Size: smallPool}
	peer = must(sm.Open(o))
	o.Pool = base.Options{Registrar: r, Debug: debug}
	return must(sm.Open(o)), peer
}

func TestARegisteredBlockIsKeptFromOtherPeersHoweverItIsHeld(t *testing.T) {
	for _, debug := range []bool{false, true} {
		for _, order := range []string{"RS12", "RS21", "SR12", "SR21", "IR12", "IR21", "IR1A2", "IRA21"} {
			p, peer := twoPeers(t, newDevice(), debug)
			var ours, theirs mpool.Buffer
			var r mpool.Registration
			if order[0] == 'I' {
				theirs = must(peer.Alloc(4000, 0))
			} else {
				ours = must(p.Alloc(4000, 0))
			}
			for _, step := range order {
				switch step {
				case 'R':
					r = must(p.Register(ours.Bytes(), remote))
				case 'S':
					theirs = must(mpool.Import(peer, must(mpool.Share(p, ours))))
				case 'I':
					ours = must(mpool.Import(p, must(mpool.Share(peer, theirs))))
				case 'A': // another hold comes and goes
					want(t, p.Free(must(mpool.Import(p, must(mpool.Share(peer, theirs))))), nil)
				case '1':
					want(t, p.Free(ours), nil)
				case '2':
					want(t, peer.Free(theirs), nil)
				}
			}
			wantKeptFrom(t, peer, theirs)
			want(t, p.Deregister(r), nil)
			wantAllRoom(t, peer)
			want(t, errors.Join(p.Finalize(), peer.Finalize()), nil)
		}
	}
}

func TestTransferCopiesOnlyWhatALiveKeyReaches(t *testing.T) {
	for _, debug := range []bool{false, true} {
		for _, live := range []bool{false, true} {
			d := newDevice()
			p, peer := twoPeers(t, d, debug)
			b := must(p.Alloc(4000, 0))
			copy(b.Bytes(), "sent")
			was := must(mpool.Locate(p, b))
			want(t, mpool.Cache(p, b.Bytes()), nil)
			r := must(p.Register(b.Bytes(), remote))
			if !live {
				want(t, p.Deregister(r), nil)
			}
			got := must(mpool.Import(peer, must(mpool.Transfer(p, b))))
			if moved := must(mpool.Locate(peer, got)).Offset != was.Offset; moved != live || d.reaches(b) != live || string(got.Bytes()[:4]) != "sent" {
				t.Fatalf("with a live key: %v; it moved: %v; it begins with %q", live, moved, got.Bytes()[:4])
			}
			want(t, p.Free(b), mpool.ErrStale)
			if live {
				want(t, p.Deregister(r), nil)
			}
			want(t, peer.Free(got), nil)
			wantAllRoom(t, peer)
			want(t, errors.Join(p.Finalize(), peer.Finalize()), nil)
		}
	}
}

func TestATransferWithNoRoomForItsCopyLeavesTheBuffer(t *testing.T) {
	p, peer := twoPeers(t, newDevice(), false)
	b := must(p.Alloc(smallPool, 0))
	r := must(p.Register(b.Bytes(), remote))
	_, err := mpool.Transfer(p, b)
	want(t, err, mpool.ErrNoMemory)
	want(t, p.Deregister(r), nil)
	want(t, peer.Free(must(mpool.Import(peer, must(mpool.Transfer(p, b))))), nil)
	want(t, errors.Join(p.Finalize(), peer.Finalize()), nil)
}

// windowed is a device that cannot end remote keys.
type windowed struct{ *device }

var errWindow = errors.New("a window is bound")

func (w windowed) Unpin(p base.Pinned) error {
	if w.keys[p.LKey].access&remote != 0 {
		return errWindow
	}
	return w.device.Unpin(p)
}

func TestFinalizeKeepsFromOtherPeersOnlyTheBlocksThatKeysReach(t *testing.T) {
	for _, stuck := range []bool{false, true} {
		for _, state := range []string{"freed", "leaked", "leaked import"} {
			t.Run(fmt.Sprint(state, " stuck=", stuck), func(t *testing.T) {
				p, peer := twoPeers(t, windowed{newDevice()}, false)
				_, other := newHooked(newDevice())
				through := other
				if stuck {
					through = p
				}
				theirs := must(peer.Alloc(4000, 0))
				pass := mpool.Transfer
				if state == "leaked import" {
					pass = mpool.Share
				}
				b := must(mpool.Import(p, must(pass(peer, theirs))))
				r := must(through.Register(b.Bytes(), remote))
				switch state {
				case "freed":
					want(t, p.Free(b), nil)
				case "leaked import":
					want(t, peer.Free(theirs), nil)
				}
				must(p.Alloc(smallPool/2, 0))
				err := p.Finalize()
				if want(t, err, mpool.ErrLeak); errors.Is(err, errWindow) != stuck {
					t.Fatalf("Finalize returned %v", err)
				}
				wantKeptFrom(t, peer, theirs)
				want(t, mpool.Trim(peer), nil)
				if s := must(mpool.StatsOf(peer)); s.CommittedBytes > 64<<10 {
					t.Errorf("the peer that has left keeps pages: %+v", s)
				}
				if !stuck {
					want(t, other.Deregister(r), nil)
					wantAllRoom(t, peer)
					if s := must(mpool.StatsOf(peer)); s.Peers != 1 || s.Recoveries != 0 {
						t.Errorf("the peer did not leave in good order: %+v", s)
					}
				}
				want(t, errors.Join(other.Finalize(), peer.Finalize()), nil)
			})
		}
	}
}

func TestASourceGetsNoRegionBackWhileAnotherPoolsKeyReachesIt(t *testing.T) {
	for _, allocator := range []base.Allocator{base.Bucket, base.Direct} {
		source := new(journal)
		p := must(base.New(source, base.Spec{}, base.Options{Allocator: allocator}))
		_, other := newHooked(newDevice())
		b := must(p.Alloc(100, 0))
		must(other.Register(b.Bytes(), remote))
		want(t, errors.Join(p.Free(b), p.Finalize()), nil)
		source.want(t, "map")
		want(t, other.Finalize(), nil)
		source.want(t, "map", "unmap", "close")
	}
}

func TestNoKeyOpensANewBufferUnderRandomConcurrentCalls(t *testing.T) {
	eachPool(t, func(t *testing.T, d *device, p, through mpool.Mpool) {
		var workers sync.WaitGroup
		for seed := range uint64(3) {
			workers.Go(func() {
				if err := useKeysAtRandom(d, p, through, rand.New(rand.NewPCG(seed, 1))); err != nil {
					t.Errorf("seed %d: %v", seed, err)
				}
			})
		}
		workers.Wait()
	})
}

func useKeysAtRandom(d *device, p, through mpool.Mpool, random *rand.Rand) error {
	var keys []mpool.Registration
	var err error
	for i := 0; i < 500 && err == nil; i++ {
		var b mpool.Buffer
		if b, err = p.Alloc(1+random.IntN(200), 0); err != nil || d.reaches(b) {
			return errors.Join(errors.New("no new buffer, or a key opens it"), err)
		}
		keys = append(keys, must(through.Register(b.Bytes()[random.IntN(len(b.Bytes())):], remote)))
		if random.IntN(2) == 0 {
			b = must(p.Realloc(b, 1+random.IntN(200)))
		}
		if h, err := mpool.Share(p, b); err == nil && random.IntN(2) == 0 {
			b, _ = must(mpool.Import(p, h)), must(0, p.Free(b))
		}
		err = p.Free(b)
		for len(keys) > random.IntN(4) {
			err, keys = errors.Join(err, through.Deregister(keys[0])), keys[1:]
		}
	}
	for _, r := range keys {
		err = errors.Join(err, through.Deregister(r))
	}
	return err
}

// protecting is a device that sees some memory as read-only.
type protecting struct {
	*device
	readOnly *[]byte
}

func (d protecting) Pin(mem []byte, access mpool.Access) (base.Pinned, error) {
	if access&local != 0 && raw.Overlaps(mem, raw.Addr(*d.readOnly), len(*d.readOnly)) {
		return base.Pinned{}, mpool.ErrInvalid
	}
	return d.device.Pin(mem, access)
}

func TestNoCachedPinServesMemoryThatTheRegistrarHasRefused(t *testing.T) {
	for _, access := range []mpool.Access{local, remote} { // the second does not merge
		var readOnly []byte
		mem := mapped(t, 16<<10)
		var pools []mpool.Mpool
		for range 2 {
			p := must(base.New(base.Anonymous(), base.Spec{}, base.Options{Registrar: protecting{newDevice(), &readOnly}}))
			want(t, mpool.Cache(p, mem), nil)
			must(p.Register(mem[:8192], local))
			want(t, p.Deregister(must(p.Register(mem[:8192], remote))), nil)
			pools = append(pools, p)
		}
		readOnly = mem
		_, err := pools[0].Register(mem[4096:], access)
		want(t, err, mpool.ErrInvalid)
		for _, p := range pools {
			for _, writable := range []mpool.Access{local, remote} {
				_, err := p.Register(mem[:8192], writable)
				want(t, err, mpool.ErrInvalid)
			}
			must(p.Register(mem, 0))
			want(t, p.Finalize(), nil)
		}
	}
}

func TestTheMemlockLimitTakesAnotherPoolsIdleRegions(t *testing.T) {
	d := newDevice()
	d.limit = smallPool
	_, a := newHooked(d)
	_, b := newHooked(d)
	for _, p := range []mpool.Mpool{a, b, a} {
		wantAllRoom(t, p)
	}
	held := must(a.Alloc(1, 0))
	_, err := b.Register(make([]byte, 10), local)
	want(t, err, mpool.ErrNoMemory)
	want(t, a.Free(held), nil)
	_, err = b.Register(make([]byte, 10), local)
	want(t, errors.Join(err, a.Finalize(), b.Finalize()), nil)
}
