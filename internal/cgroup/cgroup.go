// Package cgroup reads the memory limits of this process's cgroup and of the ancestors
// that it can see, in version 2 or 1. At such a limit the kernel kills a process instead
// of failing its call, so a pool must ask before it commits pages.
//
// What cannot be read counts as no limit.
package cgroup

import (
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
)

// Unlimited is the value of a limit that is not set.
const Unlimited = math.MaxInt64 / 4

// A system is the files of /proc and of the cgroups, which tests put under a root.
type system struct {
	root            string
	memory, hugetlb atomic.Pointer[hierarchy]

	swappable, pinned credit // apart, since swap is no room for a pin
}

var host system

// A hierarchy is where a controller's files are.
type hierarchy struct {
	membership string   // the text of /proc/self/cgroup that it was found for
	dirs       []string // the process's cgroup, then its ancestors
	files
}

// files has the names that differ between the versions.
type files struct {
	version                 int
	limit, usage            string
	swapLimit, swapUsage    string // in version 1, of memory and swap together
	cacheFields, anonFields []string
}

// Pages of a tmpfs are on the kernel's lists of anonymous pages, though memory.stat counts them under "file".
var (
	version2 = files{
		2, "memory.max", "memory.current", "memory.swap.max", "memory.swap.current",
		[]string{"active_file", "inactive_file", "slab_reclaimable", "swapcached"},
		[]string{"active_anon", "inactive_anon"},
	}
	version1 = files{
		1, "memory.limit_in_bytes", "memory.usage_in_bytes", "memory.memsw.limit_in_bytes", "memory.memsw.usage_in_bytes",
		[]string{"total_active_file", "total_inactive_file"},
		[]string{"total_active_anon", "total_inactive_anon"},
	}
)

func (s *system) hierarchy() *hierarchy { return s.hierarchyOf("memory", &s.memory) }

// hierarchyOf reads the mounts again only when the process has been moved.
func (s *system) hierarchyOf(controller string, found *atomic.Pointer[hierarchy]) *hierarchy {
	membership := read(s.root + "/proc/self/cgroup")
	if h := found.Load(); h != nil && h.membership == membership {
		return h
	}
	h, group := &hierarchy{membership: membership, files: version2}, ""
	for line := range strings.SplitSeq(membership, "\n") {
		parts := strings.SplitN(line, ":", 3)
		if len(parts) == 3 && has(parts[1], controller) {
			h.files, group = version1, parts[2]
			break
		} else if len(parts) == 3 && parts[0] == "0" {
			group = parts[2]
		}
	}
	if group == "" || slices.Contains(strings.Split(group, "/"), "..") { // outside its cgroup namespace
		return h
	}
	mounts := read(s.root + "/proc/self/mountinfo")
	for line := range strings.SplitSeq(mounts, "\n") {
		if dirs := s.dirsUnder(line, group, controller, h.version); len(dirs) > len(h.dirs) {
			h.dirs = dirs
		}
	}
	if h.version == 1 && controller == "memory" && len(h.dirs) > 1 && read(h.dirs[1]+"/memory.use_hierarchy") == "0" {
		h.dirs = h.dirs[:1]
	}
	if mounts != "" { // the process may have been out of descriptors
		found.Store(h)
	}
	return h
}

func has(list, controller string) bool { return slices.Contains(strings.Split(list, ","), controller) }

var unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace

// dirsUnder returns the directories of group and its ancestors that a line of mountinfo shows.
func (s *system) dirsUnder(line, group, controller string, version int) (dirs []string) {
	before, after, _ := strings.Cut(line, " - ")
	if !strings.HasPrefix(after, "cgroup") {
		return nil
	}
	mount, fs := strings.Fields(before), strings.Split(after, " ")
	if len(mount) < 5 || len(fs) < 3 || version == 2 && fs[0] != "cgroup2" || version == 1 && !has(fs[2], controller) {
		return nil
	}
	rest, within := strings.CutPrefix(group+"/", strings.TrimSuffix(unescape(mount[3]), "/")+"/")
	if !within {
		return nil
	}
	for rest = path.Clean("/" + rest); ; rest = path.Dir(rest) {
		if dirs = append(dirs, path.Join(s.root, unescape(mount[4]), rest)); rest == "/" {
			return dirs
		}
	}
}

// number returns what a file holds, or else missing. Version 2 writes no limit as
// "max", and version 1 as a number near 2⁶³.
func number(file string, missing int64) int64 {
	if n, err := strconv.ParseInt(read(file), 10, 64); err == nil && n >= 0 && n < Unlimited {
		return n
	}
	return missing
}

// sum adds up the numbers that follow names at the start of text's lines.
func sum(text string, names ...string) (total int64) {
	for line := range strings.SplitSeq(text, "\n") {
		if name, rest, _ := strings.Cut(line, " "); slices.Contains(names, name) {
			n, _ := strconv.ParseInt(strings.TrimSpace(strings.TrimSuffix(rest, "kB")), 10, 64)
			total += n
		}
	}
	return total
}
