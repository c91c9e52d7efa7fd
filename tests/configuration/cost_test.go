package configuration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/testenv"
	_ "github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/registry"
)

// Allocations stand for time, which a busy machine would not measure.
func TestDescribingAPoolCostsTheSameHoweverManyThereAre(t *testing.T) {
	for _, line := range []string{"pools.p%d.anon.size = 1M\n", "mpool_pools_p%d_anon_size = 1M\nmpool_gpu_x%[1]d = 1\n"} {
		cost := func(pools int) float64 {
			var text strings.Builder
			for i := range pools {
				fmt.Fprintf(&text, line, i)
			}
			file := filepath.Join(t.TempDir(), "p.conf")
			testenv.Must(t, os.WriteFile(file, []byte(text.String()), 0o600))
			cfg, err := config.Load(config.File(file))
			testenv.Must(t, err)
			return testing.AllocsPerRun(3, func() {
				_, err := registry.Describe(cfg, "p0")
				testenv.Must(t, err)
			})
		}
		if few, many := cost(10), cost(1000); many > 1.5*few {
			t.Errorf("%q: %v allocations among 10 pools, and %v among 1000", line, few, many)
		}
	}
}
