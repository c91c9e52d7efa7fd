// Package machine says what this machine has for pools, and what it lacks.
// Scripts read its types as JSON, so fields are only ever added.
package machine

import (
	"os"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/topology"
)

// Report is the machine as this process sees it.
type Report struct {
	PageBytes int `json:"page_bytes"`
	*Linux
	Shortages []Shortage `json:"shortages"`
}

// Linux is the part of a [Report] that other systems lack.
type Linux struct {
	Cgroup               CgroupLimits      `json:"cgroup"`
	SMDir                Directory         `json:"sm_dir"`
	Memlock              Limit             `json:"memlock"`
	HugePages            []Pages           `json:"huge_pages"`
	TransparentHugePages string            `json:"transparent_huge_pages"`
	NUMANodes            []Node            `json:"numa_nodes"`
	RDMADevices          []topology.Device `json:"rdma_devices"`
}

// CgroupLimits are the least that the process's cgroup and its ancestors set. Each is nil for none.
type CgroupLimits struct {
	Path        string `json:"path"` // "" if no cgroup can be seen
	LimitBytes  *int64 `json:"limit_bytes"`
	HighBytes   *int64 `json:"high_bytes"`
	SwapBytes   *int64 `json:"swap_limit_bytes"`
	RoomBytes   *int64 `json:"room_bytes"`   // what pools may still commit
	UsableBytes int64  `json:"usable_bytes"` // a size of 100%
}

// Directory is where segments go.
type Directory struct {
	Path      string `json:"path"`
	FreeBytes *int64 `json:"free_bytes"` // nil if the file system does not say
}

// Limit is RLIMIT_MEMLOCK.
type Limit struct {
	LimitBytes *int64 `json:"limit_bytes"` // nil for none
	Exempt     bool   `json:"exempt"`
}

// Pages counts the explicit huge pages of one size.
type Pages struct {
	PageBytes  int64 `json:"page_bytes"`
	TotalPages int   `json:"total_pages"`
	FreePages  int   `json:"free_pages"`
}

// Node is a NUMA node that has memory.
type Node struct {
	Node       int   `json:"node"`
	TotalBytes int64 `json:"total_bytes"`
	FreeBytes  int64 `json:"free_bytes"`
}

// Resource names a field of [Linux], as JSON does.
type Resource string

// The resources that can be short.
const (
	Cgroup      Resource = "cgroup"
	SMDir       Resource = "sm_dir"
	Memlock     Resource = "memlock"
	HugePages   Resource = "huge_pages"
	NUMANodes   Resource = "numa_nodes"
	RDMADevices Resource = "rdma_devices"
)

// Shortage is something that would stop or limit a pool that uses the resource.
type Shortage struct {
	Resource Resource `json:"resource"`
	Problem  string   `json:"problem"`
	Remedy   string   `json:"remedy"`
}

// Examine compares the machine with what one pool's parameters need.
func Examine(v config.Values) Report {
	r := Report{PageBytes: os.Getpagesize(), Shortages: []Shortage{}}
	r.examine(v)
	return r
}
