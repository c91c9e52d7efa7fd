package configuration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/mpool"
	_ "github.com/mcapool/mcapool/mpool/anon"
	_ "github.com/mcapool/mcapool/mpool/hugepage"
	_ "github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/registry"
)

// Package plugin is not linked in, so no file can start a program.
func FuzzAnyConfigFileIsDescribedOrInvalid(f *testing.F) {
	for _, seed := range []string{
		"mpool:\n  components: [sm, anon]\n  sm: {size: 1.5G, mode: 0640, name: a}\npools:\n  frames: {allocator: direct, anon.size: 1M}\n",
		"[mpool]\ncomponents = '^sm'\nregistrar = 'mlock'\n[pools.frames.hugepage]\npage_size = '2M'\npriority = 99\n",
		`{"mpool": {"numa_policy": "bind", "numa_nodes": "0-1", "access": ["remote_read"], "debug": true}, "pools": {"frames": "sm"}}`,
		"mpool = anon\nmpool_pools_frames_sm_transit_ttl = 1s # c\n",
	} {
		f.Add([]byte(seed))
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, contents []byte) {
		path := filepath.Join(dir, "pools")
		if err := os.WriteFile(path, contents, 0o600); err != nil {
			t.Fatal(err)
		}
		// Nor can it have another path probed, or a group looked up.
		sources := []config.Source{config.File(path)}
		for _, pool := range []string{"mpool", "pools.frames"} {
			sources = append(sources, config.Set(pool+".sm.dir", dir), config.Set(pool+".sm.group", ""), config.Set(pool+".debug_profile", ""))
		}
		cfg, err := config.Load(sources...)
		if err != nil {
			if !errors.Is(err, mpool.ErrInvalid) {
				t.Fatalf("got %v, want ErrInvalid", err)
			}
			return
		}
		for _, pool := range []string{"", "frames"} {
			d, err := registry.Describe(cfg, pool)
			if err != nil && !errors.Is(err, mpool.ErrInvalid) {
				t.Errorf("pool %q: got %v, want ErrInvalid", pool, err)
			}
			for _, c := range d.Components {
				if selected := c.Name == d.Selected; selected != (c.PassedOver == "") || selected && c.Unavailable != nil {
					t.Errorf("pool %q: %q is selected, beside %+v", pool, d.Selected, c)
				}
			}
			if again, errAgain := registry.Describe(cfg, pool); again.Selected != d.Selected || fmt.Sprint(errAgain) != fmt.Sprint(err) {
				t.Errorf("pool %q: got %q, %v and then %q, %v", pool, d.Selected, err, again.Selected, errAgain)
			}
		}
	})
}
