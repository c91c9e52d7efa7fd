package peer

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/quantity"
)

// refusal is a shared pool's ErrNoMemory. Transfers, messages and names fill a pool
// unseen, so it names them. Counting them takes a walk of the blocks, which is put
// off until the message is first read.
type refusal struct {
	peer  *Peer
	cause error
	text  atomic.Pointer[string]
}

// Explain adds to an ErrNoMemory what transfers, queues and names hold.
func (p *Peer) Explain(cause error) error { return &refusal{peer: p, cause: cause} }

func (e *refusal) Unwrap() error { return e.cause }

func (e *refusal) Error() string {
	if e.text.Load() == nil {
		text := e.cause.Error() + e.peer.adviseResize(e.cause)
		unheld := e.peer.countUnheld()
		transit := unheld.transit
		text += describeQueues(unheld.queues)
		if stored := unheld.stored; stored.Bytes > 0 {
			text += fmt.Sprintf("; stored under names: %s of %s in all: see mpoolctl names", core.CountBuffers(int(stored.Buffers)), quantity.Bytes(int(stored.Bytes)))
		}
		if transit.Buffers > 0 {
			text += fmt.Sprintf("; in transit: %s of %s in all, which wait to be imported: see mpoolctl transfers and sm.transit_ttl",
				core.CountBuffers(int(transit.Buffers)), quantity.Bytes(int(transit.Bytes)))
		}
		e.text.CompareAndSwap(nil, &text)
	}
	return *e.text.Load()
}

// adviseResize is for a pool that has reached its size, and can grow.
func (p *Peer) adviseResize(cause error) string {
	size, full := core.FullAt(cause)
	if !full || size >= p.settings.Greatest() {
		return ""
	}
	return ", which " + cmp.Or(p.ResizeCommand(min(2*size, p.settings.Greatest())), "sm.Resize") + " does while the pool is in use"
}

// describeQueues names the few that hold most.
func describeQueues(queues []format.QueueUsage) (text string) {
	queues = slices.DeleteFunc(slices.Clone(queues), func(q format.QueueUsage) bool { return q.Waiting.Bytes == 0 })
	slices.SortStableFunc(queues, func(a, b format.QueueUsage) int { return cmp.Compare(b.Waiting.Bytes, a.Waiting.Bytes) })
	for _, q := range queues[:min(len(queues), 3)] {
		text += fmt.Sprintf("; waiting in queue %q: %s of %s in all", q.Name, core.CountBuffers(int(q.Waiting.Buffers)), quantity.Bytes(int(q.Waiting.Bytes)))
	}
	if text != "" {
		text += ": see mpoolctl queues"
	}
	return text
}

// unheld is the blocks that no process need hold.
type unheld struct {
	transit, stored format.Tally
	queues          []format.QueueUsage
}

// unheldCount is the last count of them. It has a lock of its own,
// since a message may be read under any lock of the program's, which the registrar
// may want while the heap's lock is held.
type unheldCount struct {
	mu sync.Mutex
	unheld
	goodUntil time.Time
	final     bool // taken at Finalize, after which the metadata may be gone
}

// countLife is how long a count serves for each ten thousand blocks, live or
// free: some ten times what counting them takes. A program that logs every refusal
// then spends little on it.
const countLife = time.Millisecond

func (p *Peer) countUnheld() unheld {
	c := &p.counted
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.final && !proc.Now().Before(c.goodUntil) {
		c.take(p)
	}
	return c.unheld
}

// StopCounting takes the last count, for the refusals that have not been read yet.
func (p *Peer) StopCounting() {
	c := &p.counted
	c.mu.Lock()
	defer c.mu.Unlock()
	if p.pool.Refusals.Load() > 0 {
		c.take(p)
	}
	c.final = true
}

func (c *unheldCount) take(p *Peer) {
	r, blocks := p.meta, 0
	for s := range r.BlockSpans() {
		blocks += s.Units() << format.UnitShift / s.BlockSize()
	}
	_, c.transit = r.CountBlocks()
	c.queues, _ = p.QueueUsage() // a refusal can do without
	if names, _ := p.Names(false); names != nil {
		usage, _ := names.Usage()
		c.stored = usage.Stored
		blocks += 10 * int(usage.Stored.Buffers) // each is a miss in the cache
	}
	c.goodUntil = proc.Now().Add(time.Duration(blocks/10_000) * countLife)
}
