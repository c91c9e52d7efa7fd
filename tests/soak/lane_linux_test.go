package soak

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/mpool"
	_ "github.com/mcapool/mcapool/mpool/all"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/registry"
)

// life is one pool of a lane, from Open to Finalize.
type life struct {
	*worker
	lane     int
	settings map[string]string
	pool     mpool.Mpool
	spare    chan *hold // lets a user free what another allocated

	mu    sync.Mutex
	stuck [][]byte // what could not be deregistered
}

// usePools goes through pools until one has lived to see the calm. Those of the
// second lane are brief, so that their segment is often created and removed.
func (w *worker) usePools(lane int, rng *rand.Rand) {
	for first := true; ; first = false {
		l := &life{worker: w, lane: lane, settings: w.Scenario.draw(rng), spare: make(chan *hold, 4)}
		if w.calm.Load() {
			l.patiently(l.open)
		} else if !l.tryOpen(first) {
			time.Sleep(time.Millisecond)
			continue
		}
		w.board.pools.Add(1)
		held := l.use(rng, pick(rng, [lanes][]int{{300, 3000, 30000}, {0, 10, 100}}[lane]...))
		if w.calm.Load() {
			l.endInCalm(held)
			return
		}
		w.step(func() { l.end(held, w.Victim && rng.IntN(4) == 0) })
		time.Sleep(time.Duration(lane*rng.IntN(20)) * time.Millisecond)
	}
}

func (l *life) segmentName() string { return fmt.Sprint("lane", l.lane) }

func (l *life) tryOpen(first bool) (opened bool) {
	open := l.open
	if first && l.lane == 0 && l.Victim && l.settings["sm.backing"] == "memfd" {
		open = func() (err error) {
			l.pool, err = sm.Inherit()
			return err
		}
	}
	l.step(func() {
		err, kinds := open(), l.shortage(l.noHugePages()...)
		// The registry takes a plugin.path that it cannot read for one without the plugin.
		if err != nil && l.under(failingCalls, fewDescriptors) && strings.Contains(err.Error(), "there is no component") {
			kinds = append(kinds, mpool.ErrInvalid)
		}
		opened = l.granted("Open", err, kinds...)
	})
	return opened
}

// noHugePages is for the pages that victims have leaked.
func (l *life) noHugePages() []error {
	if l.Scenario.has("numa_nodes") {
		return []error{mpool.ErrUnavailable}
	}
	return nil
}

func (l *life) open() error {
	switch {
	case l.Scenario.shared():
		l.settings["sm.dir"], l.settings["sm.name"] = filepath.Join(l.Tmpfs, segmentsDir), l.segmentName()
	case l.settings["components"] == "file":
		l.settings["file.dir"] = l.home()
		fallthrough
	case l.Scenario.plugin():
		l.settings["plugin.path"] = l.Plugins
	}
	var sources []config.Source
	for key, value := range l.settings {
		sources = append(sources, config.Set("mpool."+key, value))
	}
	cfg, err := config.Load(sources...)
	if err == nil {
		l.pool, err = registry.Open(cfg, "", registry.WithLogger(slog.New(slog.NewTextHandler(l.worker, nil))))
	}
	return err
}

// patiently makes a call that must succeed in the calm. Only a transfer's expiry
// and a plugin's restart may be waited for.
func (l *life) patiently(call func() error) {
	var limit time.Duration
	if l.Scenario.shared() || l.Scenario.plugin() {
		limit = hangLimit / 2
	}
	if err := eventually(limit, call); err != nil {
		failf("with no fault left: %v\nthe settings: %v", err, l.settings)
	}
}

// use has each user make so many calls, checks the pool, and returns what they hold.
func (l *life) use(rng *rand.Rand, calls int) (held []*hold) {
	var all [users]*user
	var running sync.WaitGroup
	for i := range all {
		all[i] = &user{life: l, rng: rand.New(rand.NewPCG(rng.Uint64(), 0))}
		running.Go(func() { all[i].run(calls) })
	}
	running.Wait()
	for _, u := range all {
		held = append(held, u.held...)
	}
	for len(l.spare) > 0 {
		held = append(held, <-l.spare)
	}
	// The pool may still be allocating for a caller of AllocContext that has given up.
	ok(eventually(hangLimit/4, func() (err error) {
		if !l.direct() {
			err = checkHeap(l.pool)
		}
		if err == nil && !l.Scenario.shared() {
			err = l.checkStats(held)
		}
		return err
	}))
	return held
}

func (l *life) direct() bool {
	return l.settings["allocator"] == "direct" || l.settings["leave_pinned"] == "false"
}

func checkHeap(pool mpool.Mpool) error {
	if decorator, ok := pool.(interface{ Unwrap() mpool.Mpool }); ok {
		return checkHeap(decorator.Unwrap())
	}
	return pool.(interface{ Check() error }).Check()
}

func (l *life) checkStats(held []*hold) error {
	stats, err := mpool.StatsOf(l.pool)
	ok(err)
	size := 0
	for _, h := range held {
		size += len(h.Bytes())
	}
	if stats.LiveBuffers != int64(len(held)) || stats.LiveBytes != int64(size) {
		return fmt.Errorf("%d buffers of %d bytes are held, and the pool has %+v\nthe settings: %v", len(held), size, stats, l.settings)
	}
	return nil
}

func (l *life) free(h *hold) {
	h.verify("Free")
	l.ended("Free", l.pool.Free(h.Buffer))
}

// ended is granted for a call that may unpin.
func (l *life) ended(call string, err error, more ...error) bool {
	if l.Victim && l.under(failingCalls) {
		more = append(more, mpool.ErrInvalid, mpool.ErrLeak)
	}
	return l.granted(call, err, l.failure(more...)...)
}

func (l *life) end(held []*hold, leak bool) {
	if !leak || len(held) == 0 {
		for _, h := range held {
			l.free(h)
		}
		err := l.pool.Finalize()
		if l.ended("Finalize", err); errors.Is(err, mpool.ErrLeak) && !l.Victim {
			failf("Finalize: %v", err)
		}
		return
	}
	if err := l.pool.Finalize(); !errors.Is(err, mpool.ErrLeak) {
		failf("Finalize with %d buffers held: %v", len(held), err)
	}
	// If one of these reaches a block that has been freed, another peer's stamp is spoilt.
	for _, h := range held {
		if !l.under(failingCalls) {
			h.verify("the end of its pool")
		}
		if !h.shared {
			stamp(0xeeeeeeeeeeeeeeee).write(h.Bytes())
		}
	}
}

func (l *life) endInCalm(held []*hold) {
	for _, h := range held {
		l.free(h)
	}
	l.patiently(func() error { return takeAll(l.pool) })
	if !l.direct() {
		ok(checkHeap(l.pool))
	}
	l.ended("Finalize", l.pool.Finalize())
	if l.settings["sm.persist"] == "true" {
		ok(shmfile.Remove(l.settings["sm.dir"], l.segmentName(), true, false))
	}
}

// takeAll wants the whole of a pool as one buffer, and no other buffer or peer.
func takeAll(pool mpool.Mpool) error {
	stats, err := mpool.StatsOf(pool)
	if err != nil {
		return err
	}
	size := int(stats.CapacityBytes)
	if size == 0 {
		size = 8 * mib
	}
	b, err := pool.Alloc(size, 0)
	if err != nil {
		return fmt.Errorf("taking the whole pool, which has %+v: %w", stats, err)
	}
	stamp(1).write(b.Bytes())
	if err := errors.Join(pool.Free(b), mpool.Trim(pool)); err != nil {
		return err
	}
	if stats, err = mpool.StatsOf(pool); err == nil && (stats.LiveBuffers != 0 || stats.Peers != 1) {
		err = fmt.Errorf("an empty pool has %+v", stats)
	}
	return err
}
