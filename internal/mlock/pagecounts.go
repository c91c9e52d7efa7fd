package mlock

import (
	"cmp"
	"slices"
)

// pageCounts is a step function of the address, as its steps in order.
type pageCounts []pageCount

type pageCount struct {
	from uintptr
	pins int
}

func (c pageCounts) search(addr uintptr) (i int, found bool) {
	return slices.BinarySearchFunc(c, addr, func(s pageCount, addr uintptr) int { return cmp.Compare(s.from, addr) })
}

// split makes a step start at addr, and returns its index.
func (c *pageCounts) split(addr uintptr) int {
	i, found := c.search(addr)
	if !found {
		*c = slices.Insert(*c, i, pageCount{addr, c.before(i)})
	}
	return i
}

func (c pageCounts) before(i int) int {
	if i == 0 {
		return 0
	}
	return c[i-1].pins
}

// add changes the count of [from, to).
func (c *pageCounts) add(from, to uintptr, delta int) {
	if from == to {
		return
	}
	first, last := c.split(from), c.split(to)
	for i := first; i < last; i++ {
		(*c)[i].pins += delta
	}
	for _, i := range [...]int{last, first} {
		if (*c)[i].pins == c.before(i) {
			*c = slices.Delete(*c, i, i+1)
		}
	}
}

// where returns the parts of [from, to) that have the given count.
func (c pageCounts) where(from, to uintptr, pins int) (parts [][2]uintptr) {
	for i, _ := c.search(from + 1); from < to; i++ {
		end := to
		if i < len(c) {
			end = min(to, c[i].from)
		}
		if c.before(i) == pins {
			parts = append(parts, [2]uintptr{from, end})
		}
		from = end
	}
	return parts
}
