package cgroup

// Limits are the least that the process's cgroup and its ancestors set, or [Unlimited].
type Limits struct {
	Dir  string // the process's cgroup, or "" if none can be seen
	Max  int64  // beyond which the kernel kills
	High int64  // beyond which it throttles
	Swap int64
}

// Read returns the limits as they are now.
func Read() Limits { return host.limits() }

func (s *system) limits() Limits {
	h, l := s.hierarchy(), Limits{Max: Unlimited, High: Unlimited, Swap: Unlimited}
	for _, dir := range h.dirs {
		l.Dir = h.dirs[0]
		l.Max = min(l.Max, number(dir+"/"+h.limit, Unlimited))
		l.High = min(l.High, number(dir+"/memory.high", Unlimited))
		l.Swap = min(l.Swap, number(dir+"/"+h.swapLimit, Unlimited))
	}
	if h.version == 1 && l.Swap != Unlimited {
		l.Swap = max(l.Swap-l.Max, 0)
	}
	return l
}

// Usable returns the memory that the process may use: the least of the machine's RAM
// and the limits. It is 0 if the system does not say how much RAM there is.
func Usable() int64 { return host.usable() }

func (s *system) usable() int64 {
	l := s.limits()
	return min(totalRAM(), l.Max, l.High)
}
