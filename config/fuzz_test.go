package config_test

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/knadh/koanf/v2"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/mpool"
)

func FuzzEverySpellingOfAKeySetsTheSameParameter(f *testing.F) {
	f.Add("frames", "sm.transit_ttl")
	f.Add("My-pool_sm", "a-b.c")
	f.Add("pools", "components")
	poolName := regexp.MustCompile(`^[\w-]{1,40}$`)
	f.Fuzz(func(t *testing.T, pool, name string) {
		param := config.Param{Name: name}
		if _, err := new(config.Config).Resolve(pool, param); err != nil || !poolName.MatchString(pool) || len(name) > 100 {
			return
		}
		key := "pools." + pool + "." + name
		flat := "mpool_" + strings.NewReplacer(".", "_", "-", "_").Replace(key)
		t.Setenv(strings.ToUpper(flat), "x")
		for spelling, source := range map[string]config.Source{
			"dotted":      config.Set(key, "x"),
			"flat":        config.Set(flat, "x"),
			"flag":        config.Flags(map[string]string{strings.ReplaceAll(flat, "_", "-"): "x"}),
			"environment": config.Env(),
			"koanf":       config.Koanf(koanfOf(t, ".", map[string]any{"app." + key: "x"}), "app"),
		} {
			cfg := load(t, source)
			if v, err := cfg.Resolve(pool, param); err != nil || v.String(name) != "x" {
				t.Errorf("%s, %s: got %q, %v", key, spelling, v.String(name), err)
			}
			if v, err := cfg.Resolve(pool+"x", param); err != nil || v.IsSet(name) {
				t.Errorf("%s, %s: another pool has it from %v (%v)", key, spelling, v.Origin(name), err)
			}
		}
	})
}

func FuzzAnyKeyLoadsOrIsRefusedInPrintableWords(f *testing.F) {
	for _, key := range []string{"mpool_sm_size", "pools.a.sm.size", "MPOOL_POOLS_", "mpool..", "mpool_sm_min_size", "pools", "mpool.\x1b"} {
		f.Add(key, "'1G'")
	}
	f.Setenv("OMPI_MCA_mca_base_param_files", "none")
	f.Fuzz(func(t *testing.T, key, value string) {
		// Other variables name files to read.
		if folded := strings.ToUpper(key); strings.HasPrefix(folded, "MPOOL") && !strings.Contains(folded, "CONFIG") &&
			!strings.ContainsAny(key, "=\x00") && !strings.Contains(value, "\x00") {
			t.Setenv(key, value)
			t.Setenv("OMPI_MCA_"+key, value)
		}
		k := koanf.New(".")
		if err := k.Set(key, value); err != nil {
			t.Fatal(err)
		}
		for i, source := range []config.Source{
			config.Set(key, value), config.Flags(map[string]string{key: value}), config.Env(), config.OpenMPI(), config.Koanf(k, ""), config.Koanf(k, "pools"),
		} {
			cfg, err := config.Load(source)
			if err == nil {
				_, err = cfg.Resolve("a", params...)
				err = errors.Join(err, check(cfg, "a"))
			}
			if err != nil && (!errors.Is(err, mpool.ErrInvalid) ||
				strings.ContainsFunc(err.Error(), func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) })) {
				t.Errorf("source %d: got %q", i, err)
			}
		}
	})
}
