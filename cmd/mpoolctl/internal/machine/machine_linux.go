package machine

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/cgroup"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/mlock"
	"github.com/mcapool/mcapool/internal/numa"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/internal/topology"
)

func (r *Report) examine(v config.Values) {
	r.Linux = &Linux{HugePages: []Pages{}, NUMANodes: []Node{}}
	r.examineCgroup()
	r.examineDir(cmp.Or(v.String("sm.dir"), shmfile.DefaultDir), cmp.Or(v.Size("sm.size"), shmfile.DefaultSize))
	r.examineMemlock()
	// Without a list, or with a bad one, the whole machine counts.
	nodes, _ := topology.ParseNodes(strings.Join(v.List("numa_nodes"), ","))
	r.examineNodes(nodes)
	r.examineHugePages(cmp.Or(v.Size("hugepage.page_size"), topology.DefaultHugePageSize()), v.Size("hugepage.size"))
	r.examineDevices()
}

func (r *Report) lacks(resource Resource, remedy, format string, args ...any) {
	r.Shortages = append(r.Shortages, Shortage{resource, fmt.Sprintf(format, args...), remedy})
}

func (r *Report) examineCgroup() {
	ifSet := func(bytes int64) *int64 {
		if bytes == cgroup.Unlimited {
			return nil
		}
		return &bytes
	}
	l := cgroup.Read()
	r.Cgroup = CgroupLimits{l.Dir, ifSet(l.Max), ifSet(l.High), ifSet(l.Swap), ifSet(cgroup.Room()), cgroup.Usable()}
}

func (r *Report) examineDir(dir string, size int) {
	r.SMDir.Path = dir
	const remedy = "set sm.dir to a directory that this user can write, best on a tmpfs"
	f, err := os.OpenFile(dir, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		r.lacks(SMDir, remedy, "%v", err)
		return
	}
	defer func() { _ = f.Close() }() // nothing was written
	volume, err := sys.VolumeOf(dir, dir)
	if err := cmp.Or(err, unix.Access(dir, unix.W_OK|unix.X_OK)); err != nil {
		r.lacks(SMDir, remedy, "no segment can be created there: %v", err)
	}
	size = sys.RoundUp(min(size, format.MaxRegion), max(volume.PageSize, format.UnitSize))
	need := size + format.Identity{Size: size}.FixedMetadata(volume.PageSize)
	if limit := cgroup.Lacks(need); limit != nil && volume.Charged {
		r.lacks(Cgroup, "lower sm.size, "+cgroup.Remedy,
			"a new segment of %s and its metadata lack %s under %s", quantity.Bytes(size), quantity.Bytes(limit.Size-limit.Room), limit.File)
	}
	room, known := volume.Room(f)
	if !known {
		return
	}
	r.SMDir.FreeBytes = new(int64(room))
	if room < need {
		enlarge := "enlarge it (docker run --shm-size, mount -o remount,size=)"
		if volume.Huge {
			enlarge = "reserve more huge pages (sysctl vm.nr_hugepages, and the mount's size=)"
		}
		r.lacks(SMDir, "lower sm.size, run mpoolctl gc, or "+enlarge,
			"a new segment of %s and its metadata lack %s", quantity.Bytes(size), quantity.Bytes(need-room))
	}
}

func (r *Report) examineMemlock() {
	r.Memlock.Exempt = mlock.Exempt()
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil || int64(limit.Cur) < 0 {
		return
	}
	r.Memlock.LimitBytes = new(int64(limit.Cur))
	if !r.Memlock.Exempt {
		r.lacks(Memlock, mlock.RaiseLimit,
			"pools that are locked or registered can pin only %s in all", quantity.Bytes(limit.Cur))
	}
}

func (r *Report) examineNodes(wanted []int) {
	present := topology.Nodes()
	for _, node := range present {
		total, free := topology.NodeMemory(node)
		r.NUMANodes = append(r.NUMANodes, Node{node, int64(total), int64(free)})
	}
	outside := func(nodes []int) string {
		return topology.FormatNodes(slices.DeleteFunc(slices.Clone(wanted), func(n int) bool { return slices.Contains(nodes, n) }))
	}
	allowed, _ := numa.Allowed() // Available reports a failure
	if err := numa.Available("", nil, true); err != nil {
		r.lacks(NUMANodes, "leave numa_nodes and numa_policy unset until that is done", "%v", err)
	} else if absent := outside(present); absent != "" {
		r.lacks(NUMANodes, "choose numa_nodes from those listed, or leave it unset", "numa_nodes names %s, where there is no memory", absent)
	} else if barred := outside(allowed); barred != "" {
		r.lacks(NUMANodes, "choose from "+topology.FormatNodes(allowed)+", or widen cpuset.mems", "numa_nodes names %s, which the process's cpuset leaves out", barred)
	}
}

func (r *Report) examineHugePages(pageSize, poolSize int) {
	sizes := topology.HugePageSizes()
	for _, size := range sizes {
		pages := topology.CountHugePages(size, nil)
		r.HugePages = append(r.HugePages, Pages{int64(size), pages.Total, pages.Free})
		if need := max(min(poolSize, format.MaxRegion), size); size == pageSize && pages.Room() < need {
			problem, remedy := pages.Lack(need)
			r.lacks(HugePages, remedy, "%s", problem)
		}
	}
	switch {
	case len(sizes) == 0:
		r.lacks(HugePages, "turn hugepage.transparent on, or boot a kernel with CONFIG_HUGETLBFS", "this kernel shows no explicit huge pages")
	case !slices.Contains(sizes, pageSize):
		r.lacks(HugePages, "set hugepage.page_size to a size that is listed", "there are no pages of %s", quantity.Bytes(pageSize))
	}
	transparent := topology.TransparentHugePages()
	if r.TransparentHugePages = transparent.Mode; transparent.Mode == "never" {
		r.lacks(HugePages, "write madvise to "+transparent.Path, "transparent huge pages are off")
	}
}

func (r *Report) examineDevices() {
	r.RDMADevices = topology.Devices()
	if len(r.RDMADevices) == 0 {
		r.lacks(RDMADevices, "load the NIC's driver and ib_uverbs, or add Soft-RoCE with rdma link add rxe0 type rxe netdev NIC", "the rdma component needs a device")
	}
	for _, d := range r.RDMADevices {
		if !slices.ContainsFunc(d.Ports, func(p topology.Port) bool { return p.State == "active" }) {
			r.lacks(RDMADevices, "see rdma link, and check the link and any subnet manager", "%s has no active port", d.Name)
		}
		if file := d.File(); file == "" {
			r.lacks(RDMADevices, "modprobe ib_uverbs", "%s has no file for programs to open", d.Name)
		} else if err := unix.Access(file, unix.R_OK|unix.W_OK); err != nil {
			r.lacks(RDMADevices, "let this user read and write it, and in a container pass in /dev/infiniband", "%s needs %s: %v", d.Name, file, err)
		}
	}
}
