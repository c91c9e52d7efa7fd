package crash

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

var damages = flag.Int("damages", 200, "how many pools to damage")

// A fault cannot be recovered from, so the damage is done in a child, which
// prints each seed before it tries it.
func TestNoDamagedWordMakesAPeerFaultOrLoop(t *testing.T) {
	child := start(damageCommand(damageOrders{segmentDir(t), *seed, *damages}))
	defer child.discard()
	watchdog := time.AfterFunc(hangLimit, func() { _ = child.cmd.Process.Signal(unix.SIGQUIT) }) // it may just have exited
	defer watchdog.Stop()
	last, tried := "", 0
	for ; child.stdout.Scan(); watchdog.Reset(hangLimit) {
		last, tried = child.stdout.Text(), tried+1
	}
	if err := attempt(child.finish); err != nil || tried != *damages {
		t.Fatalf("with -seed=%s -damages=1: %v", last, err)
	}
}

type damageOrders struct {
	Dir   string
	Seed  uint64
	Count int
}

var damageCommand = role("damage", func(orders damageOrders) {
	for i := range uint64(orders.Count) {
		fmt.Println(orders.Seed + i)
		dir := filepath.Join(orders.Dir, "pool")
		ok(os.Mkdir(dir, 0o700))
		workOnDamage(sm.Options{Name: segmentName, Dir: dir, Size: 2 << 20, MaxSize: 3 << 20, OnDemand: true, TransitTTL: time.Hour}, rand.New(rand.NewPCG(orders.Seed+i, 0)))
		ok(os.RemoveAll(dir))
	}
})

func workOnDamage(options sm.Options, random *rand.Rand) {
	var handles []mpool.Handle
	users := []*careless{newCareless(options, random, &handles), newCareless(options, random, &handles)}
	work := func(calls int) {
		for range calls {
			users[random.IntN(len(users))].act()
		}
	}
	work(150)
	file := must(os.OpenFile(metaPath(check(options.Dir)), os.O_RDWR, 0))
	meta := must(unix.Mmap(int(file.Fd()), 0, int(must(file.Stat()).Size()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	for range 3 {
		damage(meta, random)
		_, _ = shmfile.Inspect(options.Dir, segmentName, true) // any verdict will do
		work(100)
	}
	if late, err := sm.Open(options); err == nil {
		_, _ = late.Alloc(unit, 0)
		_ = late.Finalize()
	}
	for _, u := range users {
		_ = u.pool.Finalize()
	}
	ok(unix.Munmap(meta))
	ok(file.Close())
}

// damage changes some words. Most of the metadata is zeros that nothing reads,
// so it picks a page that is in use, and there a word in use or one near it.
func damage(meta []byte, random *rand.Rand) {
	const page = 4096
	le := binary.LittleEndian
	var pages [][]int
	for from := 0; from < len(meta); from += page {
		var used []int
		for at := from; at < from+page; at += 8 {
			if le.Uint64(meta[at:]) != 0 {
				used = append(used, at)
			}
		}
		if used != nil {
			pages = append(pages, used)
		}
	}
	for range 1 << random.IntN(7) {
		used := pages[min(random.IntN(len(pages)), random.IntN(len(pages)))] // the early pages matter more
		pick := func() int { return used[random.IntN(len(used))] }
		at := min(pick()+8*max(random.IntN(12)-8, 0), len(meta)-8)
		old := le.Uint64(meta[at:])
		values := []uint64{0, ^uint64(0), random.Uint64(), random.Uint64() >> random.IntN(64), le.Uint64(meta[pick():]),
			old ^ 1<<random.IntN(64), old ^ 1<<random.IntN(26), old&^7 | random.Uint64N(8)}
		le.PutUint64(meta[at:], values[random.IntN(len(values))])
	}
}

// careless makes every call and accepts any error. It asks only that a buffer
// lies within the pool, and can be written.
type careless struct {
	pool       mpool.Mpool
	start, end uintptr
	random     *rand.Rand
	buffers    []mpool.Buffer
	handles    *[]mpool.Handle
}

func newCareless(options sm.Options, random *rand.Rand, handles *[]mpool.Handle) *careless {
	pool := must(sm.Open(options))
	b := must(pool.Alloc(1, 0))
	start := b.Addr() - uintptr(must(mpool.Locate(pool, b)).Offset)
	return &careless{pool, start, start + uintptr(options.MaxSize), random, []mpool.Buffer{b}, handles}
}

func (c *careless) keep(b mpool.Buffer, err error) {
	mem := b.Bytes()
	if err != nil || len(mem) == 0 {
		return
	}
	if b.Addr() < c.start || b.Addr()+uintptr(len(mem)) > c.end {
		failf("a buffer of %d bytes at offset %d lies outside the pool", len(mem), int(b.Addr()-c.start))
	}
	mem[0], mem[len(mem)-1] = 1, 1
	c.buffers = append(c.buffers, b)
}

func (c *careless) send(h mpool.Handle, err error) {
	if err == nil {
		*c.handles = append(*c.handles, h)
	}
}

func (c *careless) act() {
	var b mpool.Buffer
	if n := len(c.buffers); n > 0 {
		b = c.buffers[n-1-c.random.IntN(min(n, 24))]
	}
	size := randomSize(c.random, 20)
	switch c.random.IntN(20) {
	case 0, 1, 2, 3:
		c.keep(c.pool.Alloc(size, 64<<c.random.IntN(16)>>c.random.IntN(7)))
	case 4:
		ctx, cancel := context.WithTimeout(context.Background(), 100*time.Microsecond)
		defer cancel()
		c.keep(mpool.AllocContext(ctx, c.pool, size, 0))
	case 5, 6, 7:
		c.keep(c.pool.Realloc(b, size))
	case 8, 9:
		c.send(mpool.Share(c.pool, b))
	case 10:
		c.send(mpool.Transfer(c.pool, b))
	case 11, 12:
		if n := len(*c.handles); n > 0 {
			c.keep(mpool.Import(c.pool, (*c.handles)[n-1-c.random.IntN(min(n, 12))]))
		}
	case 13:
		c.keep(mpool.Lookup(c.pool, b.Bytes()))
		_, _ = mpool.Locate(c.pool, b)
	case 14:
		_, _ = mpool.StatsOf(c.pool)
		_ = mpool.Trim(c.pool)
	default:
		_ = c.pool.Free(b)
	}
}
