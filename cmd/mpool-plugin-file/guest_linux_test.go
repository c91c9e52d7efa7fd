package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/internal/testenv/pages"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/plugin"
)

// The guest is too slow to build the plugin, so the test binary stands in for it.
func TestMain(m *testing.M) {
	if os.Getenv("MPOOLPLUGIN_COOKIE") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func installSelf(t *testing.T) string {
	t.Helper()
	self, err := os.ReadFile("/proc/self/exe")
	testenv.Must(t, err)
	path := filepath.Join(t.TempDir(), "mpool-plugin-file")
	testenv.Must(t, os.WriteFile(path, self, 0o700))
	testenv.Must(t, os.Chmod(filepath.Dir(path), 0o700)) // whatever the umask
	return path
}

func TestGuestARegionThatTheCgroupCannotHoldIsRefused(t *testing.T) {
	group := pages.NewCgroup(t, "", "memory.max=200M")
	pool, err := plugin.Open(plugin.Options{Path: installSelf(t), Params: map[string]string{"file.dir": t.TempDir()}, Timeout: time.Minute})
	testenv.Must(t, err)
	pages.Enter(t, group)
	_, err = pool.Alloc(400<<20, 0)
	testenv.WantError(t, err, mpool.ErrNoMemory, "limit of 200 MiB", group)
	testenv.Must(t, pool.Finalize())
}

func TestGuestRegionsOnHugetlbfsAreHugePagesAndGoBack(t *testing.T) {
	pages.InGuest(t)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	path := installSelf(t)

	before := pages.Free(t, 0, 1)
	pool, err := plugin.Open(plugin.Options{Path: path, Params: map[string]string{"file.dir": "/dev/hugepages"}, Timeout: time.Minute})
	must(err)
	b, err := pool.Alloc(100, 0)
	must(err)
	if free := pages.Free(t, 0, 1); free >= before {
		t.Errorf("%d huge pages were free and %d are, so the buffer is not backed", before, free)
	}
	clear(b.Bytes())
	if size := pages.Smaps(t, b.Bytes(), "KernelPageSize"); size != pages.Huge {
		t.Errorf("its pages have %d bytes", size)
	}
	must(pool.Free(b))
	must(pool.Finalize())
	if free := pages.Free(t, 0, 1); free != before {
		t.Errorf("%d huge pages were free, and %d are after Finalize", before, free)
	}
}
