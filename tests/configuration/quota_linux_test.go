package configuration

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/registry"
)

func TestAQuotaInAFileLimitsAPoolOfAnyComponent(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mpool.yaml")
	testenv.Must(t, os.WriteFile(path, []byte(`mpool:
  quota: 1MiB
  pools:
    shared: {components: sm, sm: {backing: memfd}}
    direct: {allocator: direct, quota: 2MiB}
    debug: {debug: true}
`), 0o600))
	cfg, err := config.Load(config.File(path))
	testenv.Must(t, err)
	for name, quota := range map[string]int{"": 1 << 20, "shared": 1 << 20, "direct": 2 << 20, "debug": 1 << 20} {
		pool, err := registry.Open(cfg, name)
		testenv.Must(t, err)
		all, err := pool.Alloc(quota, 0)
		testenv.Must(t, err)
		_, err = pool.Alloc(1, 0)
		testenv.WantError(t, err, mpool.ErrNoMemory, `"quota"`)
		testenv.Must(t, errors.Join(pool.Free(all), pool.Finalize()))
	}
}
