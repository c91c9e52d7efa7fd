package sys

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/cgroup"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys/stdio"
)

// admit refuses to back mem, which maps f from offset on, if the cgroup cannot hold the pages that it lacks.
func (v Volume) admit(f *os.File, offset int, mem []byte) error {
	if !v.Charged {
		return nil
	}
	if limit := cgroup.Admit(len(mem), cgroup.Swappable, func() int { return holesIn(f, offset, mem) }); limit != nil {
		return &NoRoomError{Dir: v.Dir, Size: int(limit.Size), Room: int(limit.Room), Limit: limit}
	}
	return nil
}

// holesIn returns how many bytes of mem have no page in f. Before Linux 6.5 it may count too
// many, since mincore does not see a page that fallocate made and nobody has touched.
func holesIn(f *os.File, offset int, mem []byte) int {
	var pages unix.Cachestat_t
	if unix.Cachestat(uint(f.Fd()), &unix.CachestatRange{Off: uint64(offset), Len: uint64(len(mem))}, &pages, 0) == nil {
		return len(mem) - int(pages.Cache+pages.Evicted)*PageSize
	}
	var stat unix.Stat_t
	if unix.Fstat(int(f.Fd()), &stat) != nil {
		return absent(mem)
	}
	return int(min(int64(absent(mem)), stat.Size-stat.Blocks*blockSize))
}

// absent returns how much of mem, which starts at a page, is known not to be in RAM.
func absent(mem []byte) int {
	resident, err := Resident(mem)
	if err != nil {
		return 0
	}
	return len(mem) - resident
}

// AdmitPin refuses to pin mem if the cgroup cannot hold the pages that this would bring in.
func AdmitPin(mem []byte) error {
	if limit := cgroup.Admit(len(mem), cgroup.Pinned, func() int { return chargedByPin(mem) }); limit != nil {
		return fmt.Errorf("pinning: %w", limit)
	}
	return nil
}

// chargedByPin counts the absent pages of anonymous memory and of files on a disk. Those
// of a tmpfs may be backed though they look absent, and huge pages and a device's are not charged.
func chargedByPin(mem []byte) (bytes int) {
	maps, _ := stdio.ReadFile("/proc/self/maps") // without it, nothing is certain
	start, end := RoundUp(raw.Addr(mem), uintptr(PageSize)), raw.Addr(mem)+uintptr(len(mem))
	for line := range strings.Lines(string(maps)) {
		var from, to, offset uintptr
		var access, device, inode string
		if _, err := fmt.Sscanf(line, "%x-%x %s %x %s %s", &from, &to, &access, &offset, &device, &inode); err != nil || from >= end {
			break
		}
		from, to = max(from, start), min(to, end)
		if anonymous, onDisk := inode == "0", !strings.HasPrefix(device, "00:"); from < to && strings.HasPrefix(access, "rw") && (anonymous || onDisk) {
			bytes += absent(mem[from-raw.Addr(mem) : to-raw.Addr(mem)])
		}
	}
	return bytes
}

// unprobed counts the bytes mapped since admitMapping last asked the kernel.
var unprobed atomic.Int64

// admitMapping refuses a mapping that mlockall would have the kernel back at once, if the
// cgroup cannot hold it.
func admitMapping(fd, size, flags int) error {
	const probeEvery = 1 << 20
	if flags&unix.MAP_HUGETLB != 0 || unprobed.Add(int64(size)) < probeEvery {
		return nil
	}
	if mappingsAreBacked() {
		if fd >= 0 {
			size = unbacked(fd, size)
		}
		if limit := cgroup.Admit(max(size, probeEvery), cgroup.Pinned, nil); limit != nil && size > 0 {
			return fmt.Errorf("%w; under mlockall a mapping takes all its pages at once, unless you pass MCL_ONFAULT", limit)
		}
	}
	unprobed.Store(0)
	return nil
}

func mappingsAreBacked() bool {
	p, err := unix.MmapPtr(-1, 0, nil, uintptr(PageSize), readWrite, anonymous)
	if err != nil {
		return false
	}
	resident, _ := Resident(unsafe.Slice((*byte)(p), PageSize)) // a failure gives 0
	return unmap(p, uintptr(PageSize)) == nil && resident > 0
}

// unbacked returns how many of any size bytes of a file certainly need a new page of a tmpfs.
func unbacked(fd, size int) int {
	var fs unix.Statfs_t
	var stat unix.Stat_t
	if unix.Fstatfs(fd, &fs) != nil || fs.Type != unix.TMPFS_MAGIC || unix.Fstat(fd, &stat) != nil {
		return 0
	}
	return int(max(int64(size)-stat.Blocks*blockSize, 0))
}
