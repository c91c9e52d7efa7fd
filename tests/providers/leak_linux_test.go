package providers

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/plugin"
)

func TestALeakKeepsOnlyItsPageOfAPluginsFile(t *testing.T) {
	testenv.Root(t) // to follow /proc/self/map_files
	for name, o := range map[string]plugin.Options{
		"memfd":  options("memfd", nil),
		"pinned": options("memfd", params{"memfd.pin": "on"}),
		"file":   options("file", params{"file.dir": "/dev/shm"}),
	} {
		t.Run(name, func(t *testing.T) {
			pool, err := plugin.Open(o)
			testenv.Must(t, err)
			leak, err := pool.Alloc(64, 0)
			testenv.Must(t, err)
			copy(leak.Bytes(), "kept")
			testenv.WantError(t, pool.Finalize(), mpool.ErrLeak)

			mapped, backed := mappingOf(t, leak)
			if page := os.Getpagesize(); mapped != page || backed > 16*page || string(leak.Bytes()[:4]) != "kept" {
				t.Errorf("%d bytes stay mapped, the file keeps %d, and the leak begins with %q", mapped, backed, leak.Bytes()[:4])
			}
		})
	}
}

// mappingOf returns the size of b's mapping, and how much of that file has pages.
func mappingOf(t *testing.T, b mpool.Buffer) (mapped, backed int) {
	t.Helper()
	maps, err := os.ReadFile("/proc/self/maps")
	testenv.Must(t, err)
	for line := range strings.Lines(string(maps)) {
		var from, to uintptr
		if _, err := fmt.Sscanf(line, "%x-%x", &from, &to); err == nil && from <= b.Addr() && b.Addr() < to {
			var file syscall.Stat_t
			testenv.Must(t, syscall.Stat(fmt.Sprintf("/proc/self/map_files/%x-%x", from, to), &file))
			return int(to - from), int(file.Blocks) * 512
		}
	}
	t.Fatal("the buffer is not mapped")
	return 0, 0
}
