package configuration

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	_ "github.com/mcapool/mcapool/mpool/all"
	"github.com/mcapool/mcapool/registry"
)

// openFlat opens a pool from space-separated KEY=VALUE pairs without their "mpool_".
// Each is a stronger source than those before it.
func openFlat(t *testing.T, pool, pairs string) (mpool.Mpool, error) {
	t.Helper()
	sources := []config.Source{config.Set("mpool_sm_dir", t.TempDir())}
	for pair := range strings.FieldsSeq(pairs) {
		key, value, _ := strings.Cut(pair, "=")
		sources = append(sources, config.Set("mpool_"+key, value))
	}
	cfg, err := config.Load(sources...)
	if err != nil {
		t.Fatal(err)
	}
	return registry.Open(cfg, pool)
}

func TestSizeFollowsThePoolToAnyComponent(t *testing.T) {
	for _, c := range []struct {
		pool, pairs string
		mebibytes   int
	}{
		{"", "size=4M", 4},
		{"", "size=4M components=sm", 4},
		{"", "size=4M anon_size=2M", 2},
		{"", "anon_size=2M size=4M", 4},
		{"", "anon_size=2M size=0", 2},
		{"", "size=4M anon_size=0", 0},
		{"", "size=4M sm_size=2M", 4},
		{"a", "pools_a_anon_size=2M size=4M", 2},
		{"a", "size=4M pools_a_size=0", 0},
		{"a", "pools_a_size=4M pools_a_small_size=2M", 4},
		{"a_small", "pools_a_size=4M pools_a_small_size=2M", 2},
		{"a", "size=4M", 4},
		{"a", "anon_size=2M pools_a_size=4M", 4},
		{"a", "size=2M pools_a_anon_size=4M", 4},
		{"a", "pools_a_size=2M pools_a_anon_size=4M", 4},
		{"block_cache", "pools_block_cache_size=4M pools_block_cache=anon", 4},
		{"my_shm", "pools_my_shm_size=4M", 4},
	} {
		pool, err := openFlat(t, c.pool, c.pairs)
		if err != nil {
			t.Fatalf("%s: %v", c.pairs, err)
		}
		stats, err := mpool.StatsOf(pool)
		if err := errors.Join(err, pool.Finalize()); err != nil || int(stats.CapacityBytes) != c.mebibytes<<20 {
			t.Errorf("%s: pool %q holds %d bytes, want %d MiB (%v)", c.pairs, c.pool, stats.CapacityBytes, c.mebibytes, err)
		}
	}
}

func TestAMistakeInASizeIsToldOnce(t *testing.T) {
	for pairs, want := range map[string]string{
		"size=lots":              `"lots"`,
		"size=2T":                "(anon.size from Set mpool_size)",
		"pools_a_sm_min_size=1M": "unknown parameter mpool_pools_a_sm_min_size",
		"pools_a_max_size=1M":    "did you mean size?",
		"max_size=1M":            "did you mean size?",
		"a_size=1M":              "as in pools.a.size",
		"pool_a_size=1M":         "did you mean size?",
		"pools_a_smm_size=1M":    "did you mean sm.size?",
		"pools_a_sm_ttl=1s":      "unknown parameter mpool_pools_a_sm_ttl",
	} {
		if _, err := openFlat(t, "a", pairs); !errors.Is(err, mpool.ErrInvalid) || strings.Count(err.Error(), want) != 1 {
			t.Errorf("%s: got %v, want %s once", pairs, err, want)
		}
	}
}

func TestWithinOneFileAComponentsOwnSizeWins(t *testing.T) {
	for _, text := range []string{"mpool: {size: 4M, anon.size: 2M}", "mpool: {anon.size: 2M, size: 4M}"} {
		file := filepath.Join(t.TempDir(), "pools.yaml")
		testenv.Must(t, os.WriteFile(file, []byte(text), 0o600))
		cfg, err := config.Load(config.File(file))
		testenv.Must(t, err)
		v, err := cfg.Resolve("", config.Param{Name: "anon.size", Type: config.Size, PoolSize: true},
			config.Param{Name: "bounce.size", Type: config.Size}, config.Param{Name: "size", Type: config.Size})
		if err != nil || v.Size("anon.size") != 2<<20 || v.IsSet("bounce.size") {
			t.Errorf("%s: %v, %v", text, v.Settings(), err)
		}
	}
}
