package providers

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/plugin"
)

// underLimit runs body for each shipped plugin, in a host that has the limit.
func underLimit(t *testing.T, resource int, limit uint64, body func(*testing.T, plugin.Options)) {
	t.Helper()
	for _, name := range []string{"memfd", "file"} {
		t.Run(name, func(t *testing.T) {
			testenv.InOwnProcess(t, func() {
				o := options(name, nil)
				if name == "file" {
					o.Params = params{"file.dir": t.TempDir()}
				}
				var before unix.Rlimit
				testenv.Must(t, unix.Getrlimit(resource, &before))
				during := unix.Rlimit{Cur: limit, Max: limit} // Go raises its soft limit on descriptors
				if resource == unix.RLIMIT_FSIZE {
					during.Max = before.Max // go test -cover has yet to write its files
					defer func() { testenv.Must(t, unix.Setrlimit(resource, &before)) }()
				}
				testenv.Must(t, unix.Setrlimit(resource, &during))
				body(t, o)
			})
		})
	}
}

// wantOneRemedy is WantError for an error that advises ulimit, and does so once.
func wantOneRemedy(t *testing.T, err, kind error, phrases ...string) {
	t.Helper()
	testenv.WantError(t, err, kind, phrases...)
	if strings.Count(err.Error(), "ulimit") != 1 {
		t.Errorf("the error should have one remedy: %v", err)
	}
}

func TestALimitOnFileSizeLimitsABufferAndNotThePool(t *testing.T) {
	const limit = 4 << 20
	underLimit(t, unix.RLIMIT_FSIZE, limit, func(t *testing.T, o plugin.Options) {
		pool := open(t, o)
		for range 40 {
			hold(t, pool, 1<<20)
		}
		hold(t, pool, limit)
		_, err := pool.Alloc(limit+1, 0)
		wantOneRemedy(t, err, mpool.ErrNoMemory, o.Path, "ulimit -f", "4 MiB")
		if errors.Is(err, mpool.ErrUnavailable) || strings.Contains(err.Error(), mpool.ErrUnavailable.Error()) {
			t.Errorf("the plugin is said to be unavailable: %v", err)
		}
	})
}

func TestAPluginThatMayMakeNoFileIsUnavailable(t *testing.T) {
	underLimit(t, unix.RLIMIT_FSIZE, 0, func(t *testing.T, o plugin.Options) {
		_, err := plugin.Open(o)
		wantOneRemedy(t, err, mpool.ErrUnavailable, o.Path, "ulimit -f")
	})
}

func TestAPluginThatRunsOutOfDescriptorsNamesTheLimit(t *testing.T) {
	const limit = 64
	underLimit(t, unix.RLIMIT_NOFILE, limit, func(t *testing.T, o plugin.Options) {
		o.Pool.Allocator = base.Direct
		pool := open(t, o)
		_, err := fill(t, pool, 4096, limit*4096)
		wantOneRemedy(t, err, mpool.ErrUnavailable, o.Path, "ulimit -n")
		hold(t, pool, 4096)
	})
}
