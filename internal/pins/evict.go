package pins

import (
	"container/heap"
	"errors"
)

// Deregister takes no lock, so it only records the time in its pin. Eviction
// reorders the queue: a pin that was used since it was queued is queued again.

//go:norace
func (t *Table) touch(p *Pin) {
	if now := t.clock; p.used != now || now == 0 {
		t.clock, p.used = now+1, now+1
	}
}

//go:norace
func (p *Pin) lastUsed() uint64 { return p.used }

// queue holds the pins of declared ranges that may be idle, oldest first.
type queue []*Pin

func (q queue) Len() int           { return len(q) }
func (q queue) Less(i, j int) bool { return q[i].queued < q[j].queued }

func (q queue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].place, q[j].place = i, j
}

func (q *queue) Push(x any) {
	p := x.(*Pin)
	p.place = len(*q)
	*q = append(*q, p)
}

func (q *queue) Pop() any {
	last := len(*q) - 1
	p := (*q)[last]
	(*q)[last], *q, p.place = nil, (*q)[:last], -1
	return p
}

func (q *queue) add(p *Pin) {
	q.remove(p)
	p.queued = p.lastUsed()
	heap.Push(q, p)
}

func (q *queue) remove(p *Pin) {
	if p.place >= 0 {
		heap.Remove(q, p.place)
	}
}

// evictOldest ends the least recently used idle pin, and returns its size, or 0
// if there is none.
func (t *Table) evictOldest() int {
	for requeues := len(t.idle); len(t.idle) > 0; {
		p := t.idle[0]
		if p.queued != p.lastUsed() && requeues > 0 {
			requeues--
			t.idle.add(p)
			continue
		}
		// If it is in use, its last release queues it again.
		t.idle.remove(p)
		p.watched.Store(true)
		if p.closeIfIdle() {
			t.evictions++
			t.keepError(t.drop(p))
			evicted.Add(1)
			return p.size()
		}
	}
	return 0
}

func (t *Table) enforceLimits() {
	for t.limits.Bytes > 0 && t.cached.Bytes > t.limits.Bytes || t.limits.Count > 0 && t.cached.Count > t.limits.Count {
		if t.evictOldest() == 0 {
			return
		}
	}
}

// evict evicts idle pins until it has freed that many bytes or none is left.
func (t *Table) evict(bytes int) (freed int) {
	for freed < bytes {
		n := t.evictOldest()
		if n == 0 {
			break
		}
		freed += n
	}
	return freed
}

// Trim evicts every idle pin, and reports the evictions that have failed so far.
func (t *Table) Trim() error {
	t.mu.Lock()
	defer t.unlock()
	if t.closed != nil {
		return nil
	}
	t.evict(t.cached.Bytes)
	err := errors.Join(t.failures...)
	t.failures = nil
	return err
}
