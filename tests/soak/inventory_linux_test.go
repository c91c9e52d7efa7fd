package soak

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// An inventory counts what a process has, by a name that begins with its kind.
type inventory map[string]int

const anonymous, reserved = "mapped bytes that are anonymous", "mapped bytes that are only reserved"

// spareThreads allows for the threads that Go starts as calls block, and never ends.
const spareThreads = 48

func takeInventory(dirs ...string) inventory {
	inv := inventory{"goroutines": runtime.NumGoroutine(), "child processes": len(childrenOf(os.Getpid()))}
	status := read("/proc/self/status")
	for name, field := range map[string]string{"threads": "Threads", "locked KiB": "VmLck", "pinned KiB": "VmPin", "huge pages' KiB": "HugetlbPages"} {
		inv[name] = number(status, field+":")
	}
	inv["System V segments"] = len(systemVSegments())
	descriptors, err := os.ReadDir("/proc/self/fd")
	ok(err)
	for _, fd := range descriptors {
		if target, err := os.Readlink("/proc/self/fd/" + fd.Name()); err == nil {
			inv["descriptors of "+target]++
		}
	}
	for _, dir := range dirs {
		ok(filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			inv["files named "+path]++
			return nil
		}))
	}
	inv.addMappings()
	return inv
}

// beyond returns what inv has and start had not.
func (inv inventory) beyond(start inventory) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(inv)) {
		if inv[name] <= start[name] || name == "threads" && inv[name] <= start[name]+spareThreads {
			continue
		}
		var stacks strings.Builder
		if name == "goroutines" {
			ok(pprof.Lookup("goroutine").WriteTo(&stacks, 1))
		}
		errs = append(errs, fmt.Errorf("%s: %d, from %d at the start\n%s", name, inv[name], start[name], &stacks))
	}
	return errors.Join(errs...)
}

// addMappings counts bytes, since the kernel merges neighbours. Anonymous memory
// has no name, so Go's own and the threads' stacks are subtracted.
func (inv inventory) addMappings() {
	growGoHeap()
	var smaps string
	var runtimes int
	for smaps == "" || runtimes != mappedByGo() {
		runtimes = mappedByGo()
		smaps = read("/proc/self/smaps")
	}
	inv[anonymous] = -runtimes
	var from, to uint64
	var size int
	var access, name string
	guarded := false
	for line := range strings.Lines(smaps) {
		fields := strings.Fields(line)
		if !strings.HasSuffix(fields[0], ":") {
			guarded = size == os.Getpagesize() && access == "---p" && name == ""
			_, err := fmt.Sscanf(line, "%x-%x %s", &from, &to, &access)
			ok(err)
			size = int(to - from)
			if name = strings.Join(fields[5:], " "); strings.HasPrefix(name, "[anon: Go") {
				name = ""
			}
		}
		if fields[0] != "VmFlags:" {
			continue
		}
		noReserve := slices.Contains(fields, "nr")
		switch {
		case strings.HasPrefix(name, "["):
		case slices.Contains(fields, "wf"): // wiped on fork: Go's state for getrandom
		case name != "":
			inv["mapped bytes of "+name] += size
		case raceDetector: // it maps memory of its own all the time
		case access == "---p" && noReserve:
			inv[reserved] += size
		case access == "---p":
		case guarded && !noReserve && size >= threadStack():
			inv[anonymous] += size - threadStack()
		default:
			inv[anonymous] += size
		}
	}
	if raceDetector {
		delete(inv, anonymous)
	}
}

// growGoHeap gives the heap all the arenas that it will need. Go's count leaves out
// the end of the last page of each arena's metadata, so a new one looks like a leak.
var growGoHeap = sync.OnceFunc(func() {
	if !raceDetector {
		runtime.KeepAlive(make([]byte, 256*mib))
		runtime.GC()
	}
})

func mappedByGo() int {
	sample := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
	metrics.Read(sample)
	return int(sample[0].Value.Uint64())
}

// threadStack returns what libc maps for each thread, above a guard page.
var threadStack = sync.OnceValue(func() int {
	var limit unix.Rlimit
	if ok(unix.Getrlimit(unix.RLIMIT_STACK, &limit)); limit.Cur == unix.RLIM_INFINITY {
		return 2 * mib
	}
	return int(limit.Cur)
})

var raceDetector = func() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}()

func read(path string) string {
	text, err := os.ReadFile(path)
	ok(err)
	return string(text)
}

// number returns the one that follows label in text, or 0.
func number(text, label string) (n int) {
	_, rest, _ := strings.Cut(text, label)
	_, _ = fmt.Sscan(rest, &n)
	return n
}

// childrenOf includes the children that have ended and were not waited for.
func childrenOf(parents ...int) (pids []int) {
	for _, parent := range parents {
		lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", parent))
		for _, list := range lists {
			text, _ := os.ReadFile(list) // the thread may have ended
			for field := range strings.FieldsSeq(string(text)) {
				pid, err := strconv.Atoi(field)
				ok(err)
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

type systemVSegment struct{ id, creator int }

// systemVSegments lists those of the director's IPC namespace.
func systemVSegments() (segments []systemVSegment) {
	for line := range strings.Lines(read("/proc/sysvipc/shm")) {
		var s systemVSegment
		var skip string
		if _, err := fmt.Sscan(line, &skip, &s.id, &skip, &skip, &s.creator); err == nil {
			segments = append(segments, s)
		}
	}
	return segments
}
