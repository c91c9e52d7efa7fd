package cgroup

import (
	"sync"
	"time"

	"github.com/mcapool/mcapool/internal/proc"
)

// Reading the limits takes longer than a small commit. So each reading grants credit,
// which later commits use up. That is a small share of the room, since other processes
// and the Go heap use the room too, and soon no more than fits in the headroom.
const (
	creditShare = 16
	maxCredit   = 64 << 20
	creditLife  = 100 * time.Millisecond
	staleCredit = 512 << 10
)

type credit struct {
	mu      sync.Mutex
	bytes   int64
	granted time.Time
}

// Admit is called before a range of size bytes gets its pages, and returns the limit that
// cannot hold them, or nil. Before it refuses, it asks missing how many of those bytes
// have no page yet, unless that is nil.
func Admit(size int, pages Pages, missing func() int) *LimitError {
	return host.admit(int64(size), pages, missing)
}

func (s *system) admit(size int64, pages Pages, missing func() int) *LimitError {
	c := &s.swappable
	if pages == Pinned {
		c = &s.pinned
	}
	if c.take(size) {
		return nil
	}
	e := s.tightest(size, pages)
	if e.Room < e.Size && missing != nil {
		e.Size = int64(max(missing(), 0))
	}
	c.grant(min(max(e.Room-e.Size, 0)/creditShare, maxCredit))
	if e.Room < e.Size {
		return &e
	}
	return nil
}

func (c *credit) take(size int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if proc.Now().Sub(c.granted).Abs() > creditLife {
		c.bytes = min(c.bytes, staleCredit)
	}
	if size > c.bytes {
		return false
	}
	c.bytes -= size
	return true
}

func (c *credit) grant(bytes int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bytes, c.granted = bytes, proc.Now()
}
