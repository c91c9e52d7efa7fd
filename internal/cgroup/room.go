package cgroup

import (
	"fmt"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/mpool"
)

// Pages says whether the pages that are asked for can go to swap.
type Pages bool

// The kinds of pages.
const (
	Swappable Pages = false
	Pinned    Pages = true
)

// A LimitError says that a limit cannot hold some more bytes. It matches mpool.ErrNoMemory.
type LimitError struct {
	File              string // which has the limit
	Limit, Size, Room int64
}

// Remedy is what the user can do about a [LimitError].
const Remedy = "free some, or raise the limit (docker run --memory, resources.limits.memory in Kubernetes, MemoryMax= under systemd)"

func (e *LimitError) Unwrap() error { return mpool.ErrNoMemory }

func (e *LimitError) Error() string {
	return fmt.Sprintf("%v: the cgroup's memory limit of %s (%s) cannot hold %s more: it has %s left: %s",
		mpool.ErrNoMemory, quantity.Bytes(e.Limit), e.File, quantity.Bytes(e.Size), quantity.Bytes(e.Room), Remedy)
}

// headroom is the part of a limit that pools leave alone, or the process would be killed
// just after its last commit. It is for the Go runtime, and for the page tables and the
// index of the pools' own pages, which take 0.4% of them.
func headroom(limit int64) int64 { return min(limit/16, 4<<20) + limit/128 }

// Room returns how many more bytes pools may commit, or [Unlimited].
func Room() int64 { return host.tightest(Unlimited, Swappable).Room }

// Lacks returns the limit that cannot hold size more bytes, or nil.
func Lacks(size int) *LimitError {
	if e := host.tightest(int64(size), Swappable); e.Room < e.Size {
		return &e
	}
	return nil
}

// tightest finds the limit that leaves the least room. Where size fits without
// reclaim, that room leaves out what the kernel could reclaim, which is slow to read.
func (s *system) tightest(size int64, pages Pages) LimitError {
	h, least := s.hierarchy(), LimitError{Size: size, Room: Unlimited}
	for i, dir := range h.dirs {
		limit := number(dir+"/"+h.limit, Unlimited)
		if limit == Unlimited {
			continue
		}
		room := limit - headroom(limit) - number(dir+"/"+h.usage, 0)
		if room < size {
			room += s.reclaimable(h, i, limit, pages)
		}
		if room < least.Room {
			least.File, least.Limit, least.Room = dir+"/"+h.limit, limit, max(room, 0)
		}
	}
	return least
}

// reclaimable returns the most that the kernel could drop or swap out to stay within
// the limit of h.dirs[level].
func (s *system) reclaimable(h *hierarchy, level int, limit int64, pages Pages) int64 {
	dirs := h.dirs[level:]
	stat := read(dirs[0] + "/memory.stat")
	if stat == "" {
		return limit
	}
	cache, swap := sum(stat, h.cacheFields...), sum(read(s.root+"/proc/meminfo"), "SwapFree:")<<10
	swappiness := s.root + "/proc/sys/vm/swappiness"
	if h.version == 1 {
		swappiness = dirs[0] + "/memory.swappiness"
		cache += number(dirs[0]+"/memory.kmem.usage_in_bytes", 0) // it does not say which part is cache
	}
	if swap == 0 || number(swappiness, 1) == 0 { // at 0, a cgroup's limit never causes swapping
		return cache
	}
	for _, dir := range dirs {
		left := number(dir+"/"+h.swapLimit, Unlimited) - number(dir+"/"+h.swapUsage, 0)
		if h.version == 1 {
			left -= limit - number(dirs[0]+"/"+h.usage, 0)
		}
		swap = min(swap, max(left, 0))
	}
	for _, dir := range h.dirs[:level] { // past a limit on swap further down, only other cgroups' pages can go
		if most := number(dir+"/"+h.swapLimit, Unlimited); most != Unlimited && h.version == 2 {
			others := sum(stat, h.anonFields...) - sum(read(dir+"/memory.stat"), h.anonFields...)
			swap = min(swap, max(most-number(dir+"/"+h.swapUsage, 0), 0)+max(others, 0))
		}
	}
	if pages == Pinned { // only other pages can make way
		swap = min(swap, sum(stat, h.anonFields...))
	}
	return cache + swap
}
