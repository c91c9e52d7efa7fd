// Package topology reads from /sys what memory the machine has: its NUMA nodes,
// huge pages and RDMA devices. Where the kernel shows nothing, the answer is none.
package topology

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mcapool/mcapool/internal/sys/stdio"
)

// MaxNodes is the most that a kernel can be built for.
const MaxNodes = 1024

const nodeDir = "/sys/devices/system/node"

// Nodes returns the nodes that have memory, in order.
func Nodes() []int {
	nodes, _ := ParseNodes(read(nodeDir + "/has_memory")) // a kernel without NUMA has no such file
	return nodes
}

// NodeMemory returns the bytes that a node has, and those that not even the page cache uses.
func NodeMemory(node int) (total, free int) {
	path := fmt.Sprintf("%s/node%d/meminfo", nodeDir, node)
	return Field(path, "MemTotal:", 0) << 10, Field(path, "MemFree:", 0) << 10
}

// Field returns the number that follows label in a file of /proc or /sys, or else
// missing. With no label it is the number that the file starts with.
func Field(path, label string, missing int) (n int) {
	_, rest, _ := strings.Cut(read(path), label)
	if _, err := fmt.Sscan(rest, &n); err != nil {
		return missing
	}
	return n
}

// ParseNodes reads a list such as "0-1,4". The result is in order, without repeats.
func ParseNodes(list string) ([]int, error) {
	named := map[int]bool{}
	for item := range strings.SplitSeq(list, ",") {
		first, last, isRange := strings.Cut(item, "-")
		if !isRange {
			last = first
		}
		from, err := strconv.ParseUint(strings.TrimSpace(first), 10, 16)
		to, lastErr := strconv.ParseUint(strings.TrimSpace(last), 10, 16)
		if err != nil || lastErr != nil || from > to || to >= MaxNodes {
			return nil, fmt.Errorf("%.40q is neither a node from 0 to %d nor a rising range of them", item, MaxNodes-1)
		}
		for node := from; node <= to; node++ {
			named[int(node)] = true
		}
	}
	return slices.Sorted(maps.Keys(named)), nil
}

// FormatNodes is the inverse of [ParseNodes].
func FormatNodes(nodes []int) string {
	nodes = slices.Compact(slices.Sorted(slices.Values(nodes)))
	var items []string
	for len(nodes) > 0 {
		item, n := strconv.Itoa(nodes[0]), 1
		for n < len(nodes) && nodes[n] == nodes[0]+n {
			n++
		}
		if n > 1 {
			item += "-" + strconv.Itoa(nodes[n-1])
		}
		items, nodes = append(items, item), nodes[n:]
	}
	return strings.Join(items, ",")
}

// read returns "" for a file that cannot be read.
func read(path string) string {
	text, _ := stdio.ReadFile(path)
	return strings.TrimSpace(string(text))
}

// number returns 0 for a file that cannot be read.
func number(path string) int { return Field(path, "", 0) }
