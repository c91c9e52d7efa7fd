package segment

import (
	"fmt"
	"strings"

	"github.com/mcapool/mcapool/internal/cgroup"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/rawfile"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/internal/sys/stdio"
)

func checkAdoptable(mem []byte, o Options) error {
	addr := raw.Addr(mem)
	refuse := func(format string, args ...any) error {
		return invalid("cannot adopt %s at %#x: %s", quantity.Bytes(len(mem)), addr, fmt.Sprintf(format, args...))
	}
	switch {
	case len(mem) == 0:
		return refuse("it is empty")
	case proc.OnGoHeap(mem):
		return refuse("it is on the Go heap, whose pages the runtime reuses: take memory from mmap")
	case addr%uintptr(sys.PageSize) != 0 || len(mem)%sys.PageSize != 0:
		return refuse("it is not page-aligned: its address and length must be multiples of %d", sys.PageSize)
	case powerOfTwo(o.Align) && addr%uintptr(o.Align) != 0:
		return refuse("its address is not a multiple of Align, which is %d", o.Align)
	case o.DataSize != 0 && o.DataSize != len(mem):
		return refuse("DataSize is %d: leave it zero", o.DataSize)
	}
	if volume, err := sys.VolumeOf(o.Dir, o.Dir); err == nil && volume.Huge {
		return refuse("Dir %q is a hugetlbfs, which cannot stand in for ordinary pages: use a tmpfs", o.Dir)
	}
	areas, whole, err := areasOf(mem)
	if err != nil {
		return err
	}
	if !whole {
		return refuse("part of it is not mapped")
	}
	for _, a := range areas {
		if strings.HasSuffix(a.access, "s") {
			return refuse("it is already shared: send peers the descriptor or the file that it came from")
		}
		if a.access != "rw-p" {
			return refuse("it is mapped %s, and must be readable, writable and not executable", a.access)
		}
	}
	return nil
}

// share copies mem to the data area, and puts those pages in its place. The
// first mapping stays whole, for this process's other references.
func (m *mapping) share(mem []byte) error {
	data := m.dataArea()
	if m.file == nil { // a System V segment gets its pages only now
		if limit := cgroup.Lacks(len(mem)); limit != nil {
			return limit
		}
	}
	copy(data, mem)
	// mremap may fail after it has cleared its target, so it is not aimed at mem yet.
	again, err := sys.MapAgain(data)
	if err != nil {
		return err
	}
	if err = sys.Replace(mem, again); err != nil {
		_ = sys.Unmap(again) // the first error is the one to report
	}
	return err
}

// unshare puts a private copy of the data area in the place of mem.
func (m *mapping) unshare(mem []byte) error {
	adopting.Lock()
	defer adopting.Unlock()
	// If the caller unmapped mem, its addresses may be somebody else's by now.
	// Where the kernel will not say, the caller is taken to have kept the rule.
	if intact, err := m.isMappedAt(mem); err == nil && !intact {
		return invalid("the memory adopted at %#x was unmapped before Close: close the segment first", raw.Addr(mem))
	}
	private, err := sys.MapPrivate(len(mem), sys.PageSize)
	if err != nil {
		return err
	}
	copy(private, m.dataArea())
	if err = sys.Replace(mem, private); err != nil {
		_ = sys.Unmap(private) // the first error is the one to report
	}
	return err
}

// isMappedAt reports whether all of mem shows the object that m does.
func (m *mapping) isMappedAt(mem []byte) (bool, error) {
	own, _, err := areasOf(m.mem)
	if len(own) == 0 {
		return false, err
	}
	areas, intact, err := areasOf(mem)
	for _, a := range areas {
		intact = intact && a.device == own[0].device && a.inode == own[0].inode
	}
	return intact, err
}

// area is a line of /proc/self/maps.
type area struct{ access, device, inode string }

// areasOf returns the mappings that mem lies in, and whether they cover it.
func areasOf(mem []byte) (areas []area, whole bool, err error) {
	maps, err := stdio.ReadFile("/proc/self/maps")
	if err != nil {
		return nil, false, sys.FailedWithoutProc(rawfile.WithoutPath(err), "adopting memory")
	}
	next, last := raw.Addr(mem), raw.Addr(mem)+uintptr(len(mem))
	for line := range strings.Lines(string(maps)) {
		var start, end uintptr
		var offset string
		var a area
		if _, err := fmt.Sscanf(line, "%x-%x %s %s %s %s", &start, &end, &a.access, &offset, &a.device, &a.inode); err != nil {
			return nil, false, sys.Failed(err, "reading %q in /proc/self/maps", line)
		}
		if start > next || next >= last {
			break
		}
		if end > next {
			areas, next = append(areas, a), end
		}
	}
	return areas, next >= last, nil
}
