package cgroup

import "fmt"

// HugeRoom returns how many more bytes of explicit huge pages of one size the process may
// take, or [Unlimited], and the file that has the limit. /sys shows the whole machine's pages.
func HugeRoom(pageSize int) (room int64, file string) { return host.hugeRoom(pageSize) }

func (s *system) hugeRoom(pageSize int) (room int64, file string) {
	size := fmt.Sprintf("%dKB", pageSize>>10)
	if pageSize >= 1<<30 {
		size = fmt.Sprintf("%dGB", pageSize>>30)
	} else if pageSize >= 1<<20 {
		size = fmt.Sprintf("%dMB", pageSize>>20)
	}
	h, limit, usage := s.hierarchyOf("hugetlb", &s.hugetlb), "max", "current"
	if h.version == 1 {
		limit, usage = "limit_in_bytes", "usage_in_bytes"
	}
	room = Unlimited
	for _, dir := range h.dirs {
		// A page that was not reserved counts against both.
		for _, counter := range [...]string{".", ".rsvd."} {
			prefix := dir + "/hugetlb." + size + counter
			most := number(prefix+limit, Unlimited)
			if most == Unlimited {
				continue
			}
			if left := max(most-number(prefix+usage, 0), 0); left < room {
				room, file = left, prefix+limit
			}
		}
	}
	return room, file
}
