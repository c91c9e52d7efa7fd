package plugin_test

import (
	"errors"
	"fmt"
	"log"
	"os"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool/plugin"
)

func ExampleOpen() {
	path, remove := buildMemfdPlugin() // such as /opt/mcapool/plugins/mpool-plugin-memfd
	defer remove()

	pool, err := plugin.Open(plugin.Options{Path: path, Params: map[string]string{"memfd.quota": "8MiB"}})
	if err != nil {
		log.Fatal(err)
	}
	buf, err := pool.Alloc(4096, 0)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(buf.Bytes()), "bytes from another process")
	if err := errors.Join(pool.Free(buf), pool.Finalize()); err != nil {
		log.Fatal(err)
	}
	// Output: 4096 bytes from another process
}

func buildMemfdPlugin() (path string, remove func()) {
	dir, err := os.MkdirTemp("", "plugins")
	if err == nil {
		path, err = testenv.BuildPlugin(dir, "memfd")
	}
	if err != nil {
		log.Fatal(err)
	}
	return path, func() { _ = os.RemoveAll(dir) }
}

// nameless supplies regions in files that have no name.
type nameless struct{}

func (nameless) Map(size int) (plugin.Region, error) {
	fd, err := unix.MemfdCreate("nameless", unix.MFD_CLOEXEC)
	if err != nil {
		return plugin.Region{}, err
	}
	file := os.NewFile(uintptr(fd), "nameless")
	if err := file.Truncate(int64(size)); err != nil {
		return plugin.Region{}, errors.Join(err, file.Close())
	}
	return plugin.Region{File: file}, nil
}

func (nameless) Unmap(r plugin.Region) error { return r.File.Close() }

// This is the main function of mpool-plugin-nameless. Under a host it serves until
// the pool ends. No host started this example, so it returns at once.
func ExampleServe() {
	err := plugin.Serve(plugin.Plugin{
		Name: "nameless",
		Help: "regions in files that have no name",
		Open: func(param.Values) (plugin.Provider, error) { return nameless{}, nil },
	})
	fmt.Println("served:", err == nil)
	// Output: served: false
}
