package upgrade

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/mpooltest"
	"github.com/mcapool/mcapool/mpool/plugin"
)

func TestTheReleasedPluginsServeThisHost(t *testing.T) {
	source := testenv.Released(t)
	for name, params := range map[string]map[string]string{
		"memfd": {"memfd.quota": "64GiB"},
		"file":  {"file.dir": t.TempDir()},
	} {
		t.Run(name, func(t *testing.T) {
			path := testenv.Build(t, source, "./cmd/mpool-plugin-"+name)
			// Under a umask of 002 the group could write to the directory, and a host would refuse it.
			testenv.Must(t, os.Chmod(filepath.Dir(path), 0o755))
			mpooltest.Run(t, mpooltest.Config{Open: func(t *testing.T, size int) mpool.Mpool {
				t.Helper()
				pool, err := plugin.Open(plugin.Options{Path: path, Params: params, Size: size})
				testenv.Must(t, err)
				return pool
			}})
		})
	}
}
