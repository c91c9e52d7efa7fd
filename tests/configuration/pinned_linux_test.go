package configuration

import (
	"errors"
	"os"
	"testing"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/registry"
)

func TestASitesLeavePinnedMattersOnlyToAPoolThatPins(t *testing.T) {
	t.Setenv("OMPI_MCA_mca_base_param_files", "none")
	t.Setenv("OMPI_MCA_mpi_leave_pinned", "0")
	for name, c := range map[string]struct {
		keys    map[string]string
		options []registry.Option
		apart   bool // each buffer has pages of its own
	}{
		"default":         {},
		"bucket":          {keys: map[string]string{"mpool.allocator": "bucket"}},
		"shared":          {keys: map[string]string{"mpool": "sm", "mpool.sm.backing": "memfd"}},
		"direct":          {keys: map[string]string{"mpool.allocator": "direct"}, apart: true},
		"named registrar": {keys: map[string]string{"mpool.registrar": "mlock"}, apart: true},
		"given registrar": {options: []registry.Option{registry.WithRegistrar(base.Mlock())}, apart: true},
	} {
		t.Run(name, func(t *testing.T) {
			cfg, err := config.Load(config.OpenMPI(), config.Flags(c.keys))
			testenv.Must(t, err)
			pool, err := registry.Open(cfg, "", c.options...)
			testenv.Must(t, err)
			a, err := pool.Alloc(64, 0)
			testenv.Must(t, err)
			b, err := pool.Alloc(64, 0)
			testenv.Must(t, err)
			if page := uintptr(os.Getpagesize()); (a.Addr()/page != b.Addr()/page) != c.apart {
				t.Errorf("two small buffers are at %#x and %#x", a.Addr(), b.Addr())
			}
			testenv.Must(t, errors.Join(pool.Free(a), pool.Free(b), pool.Finalize()))
		})
	}
}
