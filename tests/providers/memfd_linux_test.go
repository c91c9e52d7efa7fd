package providers

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/plugin"
)

func TestMemfdHandsOutItsQuotaAndNoMore(t *testing.T) {
	const quota = 4 << 20
	pool := open(t, options("memfd", params{"memfd.quota": "4MiB"}))
	// The last size fits only if the earlier regions were credited.
	for _, size := range []int{64 << 10, 1 << 20, quota} {
		total, err := fill(t, pool, size, quota)
		testenv.WantError(t, err, mpool.ErrNoMemory, "memfd.quota")
		if total != quota {
			t.Errorf("buffers of %d bytes came to %d, want %d", size, total, quota)
		}
	}
}

func TestMemfdsQuotaIsThePoolsCapacity(t *testing.T) {
	for _, c := range []struct {
		quota      string
		size, want int
		parameter  string
	}{
		{"1MiB", 0, 1 << 20, "memfd.quota"},
		{"1050KiB", 0, 1 << 20, "memfd.quota"},
		{"1MiB", 2 << 20, 1 << 20, "memfd.quota"},
		{"4MiB", 2 << 20, 2 << 20, "plugin.size"},
	} {
		o := options("memfd", params{"memfd.quota": c.quota, "memfd.pin": "on"})
		o.Size = c.size
		pool := open(t, o)
		_, err := pool.Alloc(c.want+1, 0)
		testenv.WantError(t, err, mpool.ErrTooLarge, c.parameter)
		hold(t, pool, c.want)
	}
}

func TestMemfdsQuotaOutlastsItsProcess(t *testing.T) {
	pool := open(t, options("memfd", params{"memfd.quota": "4MiB"}))
	hold(t, pool, 2<<20)
	pid, err := strconv.Atoi(filepath.Base(process(t)))
	testenv.Must(t, err)
	testenv.Must(t, unix.Kill(pid, unix.SIGKILL))
	total, err := fill(t, pool, 2<<20, 4<<20)
	testenv.WantError(t, err, mpool.ErrNoMemory, "memfd.quota")
	if total != 2<<20 {
		t.Errorf("the successor added %d bytes, want the 2 MiB that were left", total)
	}
}

func TestMemfdRefusesAQuotaThatHoldsNothing(t *testing.T) {
	for _, quota := range []string{"4096", "lots"} {
		_, err := plugin.Open(options("memfd", params{"memfd.quota": quota}))
		testenv.WantError(t, err, mpool.ErrInvalid, "quota")
	}
}

func TestMemfdRegionsAreSealed(t *testing.T) {
	hold(t, open(t, options("memfd", nil)), 1<<20)
	for _, path := range regionFiles(t, "/memfd:mpool-plugin-memfd") {
		file, err := os.Open(path)
		testenv.Must(t, err)
		const want = unix.F_SEAL_SHRINK | unix.F_SEAL_GROW | unix.F_SEAL_SEAL
		if seals, err := unix.FcntlInt(file.Fd(), unix.F_GET_SEALS, 0); err != nil || seals&want != want {
			t.Errorf("the seals are %#x (error: %v), want %#x", seals, err, want)
		}
		testenv.Must(t, file.Close())
	}
}

func TestMemfdLocksRegionsInItsOwnProcessOnlyIfAsked(t *testing.T) {
	locks := func(t *testing.T, process string) bool {
		status, err := os.ReadFile(process + "/status")
		testenv.Must(t, err)
		return regexp.MustCompile(`VmLck:\s*[1-9]`).Match(status)
	}
	for value, want := range map[string]bool{"on": true, "off": false} {
		t.Run(value, func(t *testing.T) {
			_, registered := hold(t, open(t, options("memfd", params{"memfd.pin": value})), 1<<20).Registration()
			if locked := locks(t, process(t)); registered != want || locked != want {
				t.Errorf("registered: %t, locked by the plugin: %t, want %t", registered, locked, want)
			}
		})
	}
}
