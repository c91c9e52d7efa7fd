package pages

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/raw"
)

// Huge is the size of the guest's huge pages.
const Huge = 2 << 20

// InGuest skips a test that needs two nodes and reserved huge pages.
func InGuest(tb testing.TB) {
	tb.Helper()
	if os.Getenv("MCAPOOL_GUEST") != "1" {
		tb.Skip("this test runs in the guest: make guest")
	}
}

func read(tb testing.TB, path string) string {
	tb.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	return string(text)
}

// Smaps returns a size in bytes, such as KernelPageSize, of the mapping that holds mem.
func Smaps(tb testing.TB, mem []byte, field string) int {
	tb.Helper()
	inside := false
	for line := range strings.Lines(read(tb, "/proc/self/smaps")) {
		var from, to uintptr
		var kib int
		if _, err := fmt.Sscanf(line, "%x-%x ", &from, &to); err == nil {
			inside = from <= raw.Addr(mem) && raw.Addr(mem) < to
		} else if _, err := fmt.Sscanf(line, field+": %d kB", &kib); err == nil && inside {
			return kib << 10
		}
	}
	tb.Fatalf("smaps has no %s for %#x", field, raw.Addr(mem))
	return 0
}

// Nodes writes to mem every 256 KiB or so, and counts those places by node.
func Nodes(tb testing.TB, mem []byte) map[int]int {
	tb.Helper()
	var addrs []uintptr
	// An odd number of pages, so as not to keep step with interleaving.
	for at := 0; at < len(mem); at += 63 * os.Getpagesize() {
		mem[at] = 1
		addrs = append(addrs, raw.Addr(mem[at:]))
	}
	status := make([]int32, len(addrs))
	if _, _, errno := unix.Syscall6(unix.SYS_MOVE_PAGES, 0, uintptr(len(addrs)),
		uintptr(unsafe.Pointer(&addrs[0])), 0, uintptr(unsafe.Pointer(&status[0])), 0); errno != 0 {
		tb.Fatalf("move_pages: %v", errno)
	}
	counts := map[int]int{}
	for _, node := range status {
		counts[int(node)]++
	}
	return counts
}

// WantOn fails unless mem lies on each of the nodes and on no other.
func WantOn(tb testing.TB, mem []byte, nodes ...int) {
	tb.Helper()
	counts := Nodes(tb, mem)
	ok := len(counts) == len(nodes)
	for _, node := range nodes {
		ok = ok && counts[node] > 0
	}
	if !ok {
		tb.Errorf("pages by node: %v, want them on %v", counts, nodes)
	}
}

// Free returns how many pages of the size [Huge] the nodes have free.
func Free(tb testing.TB, nodes ...int) (sum int) {
	tb.Helper()
	for _, node := range nodes {
		var n int
		path := fmt.Sprintf("/sys/devices/system/node/node%d/hugepages/hugepages-2048kB/free_hugepages", node)
		if _, err := fmt.Sscan(read(tb, path), &n); err != nil {
			tb.Fatal(err)
		}
		sum += n
	}
	return sum
}

// Status returns a size in bytes from /proc/self/status, such as VmSize.
func Status(tb testing.TB, field string) int {
	tb.Helper()
	_, value, _ := strings.Cut(read(tb, "/proc/self/status"), "\n"+field+":")
	var kib int
	if _, err := fmt.Sscan(value, &kib); err != nil {
		tb.Fatal(err)
	}
	return kib << 10
}
