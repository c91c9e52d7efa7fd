package topology

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcapool/mcapool/internal/cgroup"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/sys/stdio"
)

const (
	hugeDir        = "/sys/kernel/mm/hugepages"
	transparentDir = "/sys/kernel/mm/transparent_hugepage"
)

// HugePageSizes returns the sizes of explicit huge pages, smallest first.
func HugePageSizes() []int {
	entries, _ := stdio.ReadDir(hugeDir) // a kernel without them has no such directory
	var sizes []int
	for _, entry := range entries {
		var kib int
		if _, err := fmt.Sscanf(entry.Name(), "hugepages-%dkB", &kib); err == nil {
			sizes = append(sizes, kib<<10)
		}
	}
	slices.Sort(sizes)
	return sizes
}

// DefaultHugePageSize returns the size that vm.nr_hugepages counts, or 0.
func DefaultHugePageSize() int { return Field("/proc/meminfo", "Hugepagesize:", 0) << 10 }

func sizeDir(size int) string { return fmt.Sprintf("/hugepages-%dkB/", size>>10) }

func nodeHugeDir(node, size int) string {
	return fmt.Sprintf("%s/node%d/hugepages%s", nodeDir, node, sizeDir(size))
}

// HugePages counts the explicit huge pages of one size at one moment.
type HugePages struct {
	Size  int
	Nodes []int // those counted; nil for the whole machine

	Total   int
	Free    int // neither in use nor reserved for a mapping
	Surplus int // how many more the kernel may try to make on demand

	// Promised counts the unused pages that a mapping or a mount has reserved.
	Promised int

	allowed   int64  // the bytes that this process's cgroup may still take
	limitFile string // which says so
}

// CountHugePages counts the pages of a size on the nodes, or everywhere for nil.
func CountHugePages(size int, nodes []int) HugePages {
	dir := hugeDir + sizeDir(size)
	h := HugePages{Size: size, Nodes: nodes}
	h.allowed, h.limitFile = cgroup.HugeRoom(size)
	unused := number(dir + "free_hugepages")
	h.Free = max(unused-number(dir+"resv_hugepages"), 0)
	h.Surplus = max(number(dir+"nr_overcommit_hugepages")-number(dir+"surplus_hugepages"), 0)
	if nodes == nil {
		h.Total = number(dir + "nr_hugepages")
	} else {
		unused = 0
	}
	for _, node := range nodes {
		h.Total += number(nodeHugeDir(node, size) + "nr_hugepages")
		unused += number(nodeHugeDir(node, size) + "free_hugepages")
	}
	// The kernel counts reservations for the whole machine, not for each node.
	h.Free = min(h.Free, unused)
	h.Promised = unused - h.Free
	return h
}

// Room returns the most bytes that a new mapping could get.
func (h HugePages) Room() int { return h.within(h.Free + h.Surplus) }

// RoomWithPromised is Room for whoever may have reserved the promised pages.
func (h HugePages) RoomWithPromised() int { return h.within(h.Free + h.Surplus + h.Promised) }

func (h HugePages) within(pages int) int { return int(min(int64(pages)*int64(h.Size), h.allowed)) }

// Shortage says why size more bytes could not be had, and what to do about it.
func (h HugePages) Shortage(size int) string {
	problem, remedy := h.Lack(size)
	return problem + ": " + remedy
}

// Lack returns the two halves of [HugePages.Shortage].
func (h HugePages) Lack(size int) (problem, remedy string) {
	need := (size + h.Size - 1) / h.Size
	where := ""
	if h.Nodes != nil {
		where = " on numa_nodes " + FormatNodes(h.Nodes)
	}
	counts := fmt.Sprintf("too few huge pages of %s%s: at least %d more needed, %d free of %d",
		quantity.Bytes(h.Size), where, need, h.Free, h.Total)
	if allowed := h.allowed / int64(h.Size); allowed < int64(need) {
		return fmt.Sprintf("%s, and the cgroup allows %d more (%s)", counts, allowed, h.limitFile),
			"raise that limit (resources.limits.hugepages-SIZE in Kubernetes)"
	}
	if need <= h.Free {
		return counts + ", yet the kernel refused", "check the hugetlb limits of the cgroups above this one, the process's own NUMA policy, and sysctl vm.nr_hugepages"
	}
	lack := need - h.Free
	switch {
	case h.Nodes != nil:
		path := nodeHugeDir(h.Nodes[0], h.Size) + "nr_hugepages"
		return counts, fmt.Sprintf("write %d or more to %s, as sysctl vm.nr_hugepages spreads pages over all nodes", number(path)+lack, path)
	case h.Size != DefaultHugePageSize():
		return counts, fmt.Sprintf("write %d or more to %snr_hugepages, as sysctl vm.nr_hugepages counts another size", h.Total+lack, hugeDir+sizeDir(h.Size))
	}
	return counts, fmt.Sprintf("reserve them with sysctl -w vm.nr_hugepages=%d or more", h.Total+lack)
}

// Transparent describes transparent huge pages. Size is 0 if the kernel has none.
type Transparent struct {
	Size int
	Mode string // always, madvise or never
	Path string // the file that sets Mode
}

// TransparentHugePages returns the setting for private memory.
func TransparentHugePages() Transparent {
	t := Transparent{Size: number(transparentDir + "/hpage_pmd_size")}
	// Since Linux 6.8 each size may overrule the common setting.
	for _, t.Path = range []string{transparentDir + sizeDir(t.Size) + "enabled", transparentDir + "/enabled"} {
		_, chosen, _ := strings.Cut(read(t.Path), "[")
		if t.Mode, _, _ = strings.Cut(chosen, "]"); t.Mode != "" && t.Mode != "inherit" {
			break
		}
	}
	return t
}
