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
	_ "github.com/mcapool/mcapool/mpool/hugepage"
	_ "github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/registry"
)

func TestTheFilesOfEveryReleaseMeanWhatTheyMeant(t *testing.T) {
	files, err := filepath.Glob("../../config/testdata/v*/pools.*")
	if err != nil || len(files) == 0 {
		t.Fatalf("found %v: %v", files, err)
	}
	for _, file := range files {
		cfg, err := config.Load(config.File(file))
		testenv.Must(t, err)
		want, err := os.ReadFile(filepath.Join(filepath.Dir(file), "values.txt"))
		testenv.Must(t, err)
		if got := meaning(t, cfg, "") + meaning(t, cfg, "frames"); got != strings.ReplaceAll(string(want), "\r", "") {
			t.Errorf("%s now means:\n%s", file, got)
		}
	}
}

func meaning(t *testing.T, cfg *config.Config, pool string) string {
	d, err := registry.Describe(cfg, pool)
	testenv.Must(t, err)
	var params []config.Param
	for _, c := range append([]registry.Candidate{{Settings: d.Settings}}, d.Components...) {
		for _, s := range c.Settings {
			params = append(params, s.Param)
		}
	}
	v, err := cfg.Resolve(pool, params...)
	testenv.Must(t, err)
	return fmt.Sprintf("%q: components %v, cache_count %d, anon.size %d, anon.release_after %v, sm.name %q, sm.size %d, sm.mode %#o, sm.persist %t\n",
		pool, v.List("components"), v.Int("cache_count"), v.Size("anon.size"), v.Duration("anon.release_after"),
		v.String("sm.name"), v.Size("sm.size"), v.FileMode("sm.mode"), v.Bool("sm.persist"))
}
