package nodump_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/docs/examples/component/nodump"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/registry"
)

func TestTheKernelMarksTheMemoryAsConfigured(t *testing.T) {
	// In smaps, dd is "do not dump", wf "wipe on fork" and dc "do not copy on fork".
	for fork, want := range map[string]string{"copy": "dd", "wipe": "dd wf", "omit": "dc dd"} {
		for _, allocator := range []string{"bucket", "direct"} {
			t.Run(fork+","+allocator, func(t *testing.T) {
				pool, err := registry.Open(load(t, config.Set("mpool.nodump.fork", fork), config.Set("mpool.allocator", allocator)), "")
				must(t, err)
				buf, err := pool.Alloc(4096, 0)
				must(t, err)
				if got := marks(t, buf.Addr()); got != want {
					t.Errorf("the mapping is marked %q, want %q", got, want)
				}
				must(t, errors.Join(pool.Free(buf), pool.Finalize()))
			})
		}
	}
}

func TestABadValueIsNamedWithItsRemedy(t *testing.T) {
	_, inOptions := nodump.Open(nodump.Options{Fork: "wip"})
	_, inConfig := registry.Open(load(t, config.Set("mpool.nodump.fork", "wip")), "")
	_, described := registry.Describe(load(t, config.Set("mpool.nodump.size", "2T")), "")
	for err, words := range map[error][]string{
		inOptions: {"nodump.fork", `"wip"`, "wipe"},
		inConfig:  {"Set mpool.nodump.fork", `"wip"`, "wipe"},
		described: {"Set mpool.nodump.size", "1 TiB"},
	} {
		for _, word := range words {
			if !errors.Is(err, mpool.ErrInvalid) || !strings.Contains(err.Error(), word) {
				t.Errorf("got %v, want ErrInvalid with %s", err, word)
			}
		}
	}
}

func load(t *testing.T, sources ...config.Source) *config.Config {
	t.Helper()
	cfg, err := config.Load(append(sources, config.Set("mpool", "nodump"))...)
	must(t, err)
	return cfg
}

// marks returns the flags about dumps and forks of the mapping that holds addr.
func marks(t *testing.T, addr uintptr) string {
	t.Helper()
	smaps, err := os.ReadFile("/proc/self/smaps")
	must(t, err)
	inside := false
	for line := range strings.Lines(string(smaps)) {
		var from, to uintptr
		if _, err := fmt.Sscanf(line, "%x-%x ", &from, &to); err == nil {
			inside = from <= addr && addr < to
		} else if inside && strings.HasPrefix(line, "VmFlags:") {
			flags := slices.DeleteFunc(strings.Fields(line), func(f string) bool { return f != "dc" && f != "dd" && f != "wf" })
			slices.Sort(flags)
			return strings.Join(flags, " ")
		}
	}
	t.Fatalf("no mapping holds %#x", addr)
	return ""
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
