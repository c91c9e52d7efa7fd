package config_test

import (
	"errors"
	"fmt"
	"io/fs"
	"log"
	"testing"
	"time"

	"github.com/knadh/koanf/v2"

	"github.com/mcapool/mcapool/config"
)

func koanfOf(t *testing.T, delim string, values map[string]any) *koanf.Koanf {
	t.Helper()
	k := koanf.New(delim)
	for key, value := range values {
		if err := k.Set(key, value); err != nil {
			t.Fatal(err)
		}
	}
	return k
}

func TestKoanfValuesReadLikeAFiles(t *testing.T) {
	for _, c := range []struct{ path, pool, pools string }{
		{"", "mpool/", "pools/"},
		{"app/storage", "app/storage/mpool/", "app/storage/pools/"},
		{"memory", "memory/", "memory/pools/"},
	} {
		k := koanfOf(t, "/", map[string]any{
			"port": struct{}{}, "app/storage/dir": "/data",
			c.pool + "Components":     []any{"sm", "anon"},
			c.pool + "sm/size":        float64(1 << 40),
			c.pool + "sm.mode":        fs.FileMode(0o640),
			c.pool + "sm/transit/ttl": 90 * time.Second, // as a provider splits a variable's name
			c.pool + "sm/name":        nil,
			c.pools + "frames/sm":     map[string]bool{"persist": true},
		})
		v := resolve(t, load(t, config.Koanf(k, c.path)), "frames")
		got := fmt.Sprint(v.List("components"), v.Size("sm.size"), v.FileMode("sm.mode"), v.Duration("sm.transit_ttl"), v.Bool("sm.persist"), v.Origin("sm.size"))
		if want := "[sm anon] 1099511627776 -rw-r----- 1m30s true koanf " + c.pool + "sm/size"; got != want {
			t.Errorf("path %q: got %s, want %s", c.path, got, want)
		}
		if resolve(t, load(t, config.Koanf(k, "missing")), "").IsSet("sm.size") {
			t.Error("a missing subtree set something")
		}
	}
}

// parsed is a provider that keeps its keys whole, as a file's parser does.
type parsed map[string]any

func (p parsed) Read() (map[string]any, error) { return p, nil }
func (parsed) ReadBytes() ([]byte, error)      { return nil, errors.ErrUnsupported }

func TestKoanfKeysAreFoundHoweverTheyAreNested(t *testing.T) {
	for _, values := range []parsed{
		{"app/memory/sm/size": 7},
		{"app": map[string]any{"memory/sm": map[string]any{"size": 7}, "memory": map[string]any{"components": "sm"}}},
		{"app": map[string]map[string]int{"memory": {"sm.size": 7}}},
		{"app": map[string]any{"memory": map[string]int{"mpool_sm_size": 7, "port": 80}, "memory.sm.size": 8}},
	} {
		k := koanf.New("/")
		if err := k.Load(values, nil); err != nil {
			t.Fatal(err)
		}
		if got := resolve(t, load(t, config.Koanf(k, "app/memory")), "").Size("sm.size"); got != 7 {
			t.Errorf("%v: sm.size is %d, want 7", values, got)
		}
	}
}

func TestAKeyFromKoanfsEnvironmentOverridesTheFiles(t *testing.T) {
	k := koanfOf(t, ".", map[string]any{"mpool.sm.transit_ttl": "1s", "mpool.sm.transit.ttl": "2s"})
	if v := resolve(t, load(t, config.Koanf(k, "")), ""); v.Duration("sm.transit_ttl") != 2*time.Second {
		t.Errorf("got %v", v.Settings())
	}
}

func TestKoanfMistakesNameTheApplicationsKey(t *testing.T) {
	_, err := config.Load(config.Koanf(nil, ""), config.Koanf(koanfOf(t, ".", map[string]any{"a.components": []any{[]int{1}}}), "a"))
	wantInvalid(t, err, "the instance is nil", "koanf a.components: a []interface {} is no value")

	// A YAML parser has made 416 of 0640.
	cfg := load(t, config.Koanf(koanfOf(t, ".", map[string]any{"a.sm.mode": 416, "a.sm.sise": 1}), "a"))
	_, err = cfg.Resolve("", params...)
	wantInvalid(t, errors.Join(err, check(cfg, "")), "koanf a.sm.mode: ", `"0640"`, "koanf a.sm.sise: ")
}

func TestEachKindOfSourceHasItsRank(t *testing.T) {
	m := newOpenMPI(t)
	k := koanfOf(t, ".", map[string]any{"mpool.sm.size": 2})
	sources := []config.Source{config.Env(), config.OpenMPI()}
	add := func(s config.Source) { sources = append([]config.Source{s}, sources...) }
	for i, strengthen := range []func(){
		func() { m.save(m.user, "mpool_sm_min_size = 1") },
		func() { add(config.Koanf(k, "")) },
		func() { t.Setenv("MPOOL_CONFIG", write(t, "p.conf", "mpool_sm_size = 3")) },
		func() { t.Setenv("OMPI_MCA_mpool_sm_min_size", "4") },
		func() { m.save(m.override, "mpool_sm_min_size = 5") },
		func() { t.Setenv("MPOOL_SM_SIZE", "6") },
		func() { add(config.Flags(map[string]string{"mpool-sm-size": "7"})) },
		func() { add(config.Set("mpool_sm_size", "8")) },
	} {
		strengthen()
		if v := resolve(t, load(t, sources...), ""); v.Size("sm.size") != i+1 {
			t.Errorf("got %d from %v, want %d", v.Size("sm.size"), v.Origin("sm.size"), i+1)
		}
	}
}

func ExampleKoanf() {
	k := koanf.New(".")
	if err := k.Set("memory.sm.size", "1G"); err != nil {
		log.Fatal(err)
	}
	cfg, err := config.Load(config.Koanf(k, "memory"))
	if err != nil {
		log.Fatal(err)
	}
	v, err := cfg.Resolve("", config.Param{Name: "sm.size", Type: config.Size})
	fmt.Println(v.Size("sm.size"), v.Origin("sm.size"), err)
	// Output: 1073741824 koanf memory.sm.size <nil>
}
