package config_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/knadh/koanf/v2"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/mpool"
)

var params = []config.Param{
	{Name: "components", Type: config.List},
	{Name: "allocator", Default: "bucket", Choices: []string{"bucket", "direct"}},
	{Name: "sm.name", PerPool: true},
	{Name: "sm.size", Type: config.Size, Default: "64M"},
	{Name: "sm.mode", Type: config.FileMode, Default: "0600"},
	{Name: "sm.persist", Type: config.Bool},
	{Name: "sm.priority", Type: config.Int},
	{Name: "sm.transit_ttl", Type: config.Duration},
}

func namesOf(params []config.Param) (names []string) {
	for _, p := range params {
		names = append(names, p.Name)
	}
	return names
}

func check(cfg *config.Config, pool string, absent ...string) error {
	_, err := cfg.Check(pool, namesOf(params), absent...)
	return err
}

func poolsOf(cfg *config.Config) []string { return cfg.Pools(namesOf(params)) }

func write(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t *testing.T, sources ...config.Source) *config.Config {
	t.Helper()
	cfg, err := config.Load(sources...)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func resolve(t *testing.T, cfg *config.Config, pool string) config.Values {
	t.Helper()
	v, err := cfg.Resolve(pool, params...)
	if err = errors.Join(err, check(cfg, pool)); err != nil {
		t.Fatal(err)
	}
	return v
}

func wantInvalid(t *testing.T, err error, parts ...string) {
	t.Helper()
	if !errors.Is(err, mpool.ErrInvalid) {
		t.Fatalf("got %v, want ErrInvalid with %q", err, parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error lacks %q: %v", part, err)
		}
	}
}

func TestPrecedenceIgnoresArgumentOrder(t *testing.T) {
	early, late := write(t, "early.yaml", "mpool: {sm: {size: 1}}"), write(t, "late.conf", "mpool_sm_size = 2")
	sources := []config.Source{config.Env(), config.File(early), config.File(late)}
	want := func(size int, origin string) {
		t.Helper()
		v := resolve(t, load(t, sources...), "")
		if v.Size("sm.size") != size || !strings.HasSuffix(v.Origin("sm.size").String(), origin) {
			t.Errorf("got %d from %v, want %d from %s", v.Size("sm.size"), v.Origin("sm.size"), size, origin)
		}
	}
	t.Setenv("MPOOL_SM_SIZE", "")
	want(2, "late.conf:1")
	t.Setenv("MPOOL_CONFIG", write(t, "env.toml", "[mpool.sm]\nsize = 3"))
	want(3, "env.toml:2")
	t.Setenv("MPOOL_SM_SIZE", "\"4\"\r")
	want(4, "environment MPOOL_SM_SIZE")
	sources = slices.Insert(sources, 0, config.Set("mpool.sm.size", "6"), config.Set("mpool_sm_size", "5"))
	want(5, "Set mpool_sm_size")
}

func TestNilConfigGivesDefaults(t *testing.T) {
	var cfg *config.Config
	v := resolve(t, cfg, "frames")
	if v.Size("sm.size") != 64<<20 || v.IsSet("sm.size") || v.Origin("sm.size").String() != "default" || poolsOf(cfg) != nil {
		t.Errorf("got %v", v.Settings())
	}
	if v.Bool("sm.size") || v.String("nothing") != "" || (config.Values{}).List("components") != nil {
		t.Error("a getter of the wrong type or name returned something")
	}
}

func TestNamedPoolInheritsAllButPerPoolParameters(t *testing.T) {
	t.Setenv("MPOOL_POOLS_MY_FRAMES_SM_SIZE", "2")
	cfg := load(t, config.Env(), config.Set("mpool_sm_size", "9"), config.File(write(t, "p.yaml",
		"mpool: {components: sm, sm: {name: main}}\npools: {My-Frames: {sm: {size: 1}}}")))
	v := resolve(t, cfg, "my-frames")
	if v.Size("sm.size") != 2 || v.IsSet("sm.name") || !slices.Equal(v.List("components"), []string{"sm"}) {
		t.Errorf("got %v", v.Settings())
	}
}

func TestFlatNamesAreMatchedNotSplit(t *testing.T) {
	cfg := load(t, config.File(write(t, "p.conf", `mpool_pools_a_sm_transit_ttl = 1s
mpool_pools_a_b_sm_size = 2
mpool_pools_a_sm_sm_size = 3
mpool_pools_c_d = sm`)), config.Set("pools.Nested.components", "sm"))
	if got, want := poolsOf(cfg), []string{"Nested", "a", "a_b", "a_sm", "c_d"}; !slices.Equal(got, want) {
		t.Errorf("the pools are %q, want %q", got, want)
	}
	for pool, size := range map[string]int{"a": 64 << 20, "a_b": 2, "a-b": 2, "a_sm": 3} {
		if got := resolve(t, cfg, pool).Size("sm.size"); got != size {
			t.Errorf("pool %s has size %d, want %d", pool, got, size)
		}
	}
	if got := resolve(t, cfg, "c_d").List("components"); !slices.Equal(got, []string{"sm"}) {
		t.Errorf("components = %q", got)
	}
	if resolve(t, load(t, config.Set("pools.a_sm.size", "1")), "a").IsSet("sm.size") {
		t.Error("pool a took a key of pool a_sm")
	}
}

func TestMisspeltKeysAreErrors(t *testing.T) {
	for key, hint := range map[string]string{
		"mpool.smm.size": "sm.size?", "mpool_smm_size": "sm.size?", "mpool.alocator": "allocator?",
		"mpool_sm_szie": "sm.size?", "mpool.size": "nearest is sm.size", "mpool.transit_ttl": "nearest is sm.transit_ttl",
		"mpool.sm.colour": "nearest", "mpool.rmda.size": "rdma.size?",
		"pools.frames.sm.siz": "sm.size?", "mpool_pools_frames_sm_siz": "sm.size?",
	} {
		wantInvalid(t, check(load(t, config.Set(key, "1")), "frames", "rdma"), "Set "+key, hint)
	}
	wantInvalid(t, check(load(t, config.Set("pools.frames", "sm")), "framse"), `did you mean "frames"?`)
	_, err := config.Load(config.Set("sm.size", "1"))
	wantInvalid(t, err, "mpool_sm_size")
}

func TestOtherProgramsKeysAreLeftAlone(t *testing.T) {
	t.Setenv("MPOOL_PORT", "tcp://db")
	resolve(t, load(t, config.Env(), config.File(write(t, "p.yaml", `
server: {routes: [{path: /}], port: 1, port: 2}
mpool_base_verbose: 1
mpool: {cuda: {size: x}, fs: {priority: 1}, sm_fast: {size: x}}
pools: {other: {alocator: x}}`))), "frames")
}

func TestAllMistakesAreReportedTogether(t *testing.T) {
	_, err := config.Load(config.File("absent.yaml"), config.File(write(t, "p.conf",
		"mpool sm\nmpool_sm_name = \"x\nmpool_sm_size = 1\nMPOOL.SM.SIZE = 2\n")))
	wantInvalid(t, err, "absent.yaml", "p.conf:1: ", "p.conf:2: ", "p.conf:4: ", "p.conf:3; keep one")
	if !errors.Is(err, fs.ErrNotExist) {
		t.Error("a missing file does not match fs.ErrNotExist")
	}
	_, err = load(t, config.File(write(t, "p.yaml", "mpool:\n  allocator: dirct\n  sm.size: [1]\n  sm.mode: 9"))).Resolve("", params...)
	wantInvalid(t, err, "p.yaml:2: ", "did you mean direct?", "p.yaml:3: ", "p.yaml:4: ")
}

func TestErrorsDoNotPassOnControlCharacters(t *testing.T) {
	wantInvalid(t, check(load(t, config.Set("mpool.sm.\x1b[2J", "1")), ""), `Set mpool.sm.\x1b[2J: unknown parameter mpool.sm.\x1b[2J`)
}

func TestAFlatKeyThatFitsTwoPoolsIsAnError(t *testing.T) {
	declared := []string{"components", "size", "cache_size", "sm.size"}
	for _, c := range []struct {
		keys          string
		fine, refused []string
	}{
		{"block_cache_size", nil, []string{"block", "block_cache"}},
		{"block_cache_size block_components block_cache_components", nil, []string{"block", "block_cache"}},
		{"block_cache_size block_cache_components", []string{"block_cache"}, []string{"block"}},
		{"block_cache_size block_sm_size", []string{"block"}, []string{"block_cache"}},
	} {
		var sources []config.Source
		for key := range strings.FieldsSeq(c.keys) {
			sources = append(sources, config.Set("mpool_pools_"+key, "1"))
		}
		cfg := load(t, sources...)
		for _, pool := range c.fine {
			if _, err := cfg.Check(pool, declared); err != nil {
				t.Errorf("%s: pool %s: %v", c.keys, pool, err)
			}
		}
		for _, pool := range c.refused {
			_, err := cfg.Check(pool, declared)
			wantInvalid(t, err, "pools.block.cache_size or pools.block_cache.size")
		}
	}
}

func TestAVariableInAValueIsRefused(t *testing.T) {
	for _, name := range []string{"${JOB_ID}", "job-$JOB_ID", "$(JOB_ID)", "${job:-0}", "$USER_frames", "job-$n"} {
		_, err := load(t, config.File(write(t, "p.yaml", `mpool: {sm: {name: "`+name+`"}}`))).Resolve("", params...)
		wantInvalid(t, err, "p.yaml:1: ", name, "variables are not expanded")
	}
	resolve(t, load(t, config.Set("mpool_sm_name", "a$1$"), config.Set("mpool.gpu.device", "${GPU}")), "")
}

func TestAListOfOverAHundredItemsIsRefused(t *testing.T) {
	read := func(items int) error {
		_, err := load(t, config.Set("mpool_path", strings.Repeat("a,", items))).Resolve("", config.Param{Name: "path", Type: config.List})
		return err
	}
	if err := read(100); err != nil {
		t.Error(err)
	}
	wantInvalid(t, read(101), "Set mpool_path", "at most 100 items")
}

func TestATildeIsTheHomeDirectory(t *testing.T) {
	home, err := os.UserHomeDir()
	if err != nil {
		t.Skip(err)
	}
	v, err := load(t, config.Set("mpool_sm_dir", "~/shm"), config.Set("mpool_path", "/a~/b, ~/lib")).
		Resolve("", config.Param{Name: "sm.dir"}, config.Param{Name: "path", Type: config.List})
	if err != nil || v.String("sm.dir") != home+"/shm" || !slices.Equal(v.List("path"), []string{"/a~/b", home + "/lib"}) {
		t.Errorf("got %v, %v", v.Settings(), err)
	}
}

func TestTheVariablesOfAKubernetesServiceAreLeftAlone(t *testing.T) {
	for _, service := range []string{"MPOOL", "MPOOL_SM", "MPOOL_POOLS", "MPOOL_POOLS_FRAMES"} {
		for suffix, value := range map[string]string{
			"SERVICE_HOST": "192.0.2.1", "SERVICE_PORT": "80", "SERVICE_PORT_HTTP": "80", "PORT": "tcp://192.0.2.1:80",
			"PORT_80_TCP": "tcp://192.0.2.1:80", "PORT_80_TCP_PROTO": "tcp", "PORT_80_TCP_PORT": "80", "PORT_80_TCP_ADDR": "192.0.2.1",
		} {
			t.Setenv(service+"_"+suffix, value)
		}
	}
	cfg := load(t, config.Env())
	if resolve(t, cfg, "frames"); len(poolsOf(cfg)) > 0 {
		t.Errorf("they make the pools %q", poolsOf(cfg))
	}
	k := koanf.New(".") // as an application's provider of the environment fills it
	if err := errors.Join(k.Set("mpool.sm.port", "tcp://192.0.2.1:80"), k.Set("mpool.sm.service.host", "192.0.2.1")); err != nil {
		t.Fatal(err)
	}
	resolve(t, load(t, config.Koanf(k, "")), "")
	t.Setenv("MPOOL_SM_PORT", "80")
	wantInvalid(t, check(load(t, config.Env()), ""), "unknown parameter MPOOL_SM_PORT")
}

func TestWithPutsSourcesAboveAConfigAndLeavesItAlone(t *testing.T) {
	below := load(t, config.Set("mpool_sm_size", "1"), config.Set("mpool", "sm"))
	above, err := below.With(config.File(write(t, "p.conf", "mpool_sm_size = 2")))
	if v := resolve(t, above, ""); err != nil || v.Size("sm.size") != 2 || !v.IsSet("components") || resolve(t, below, "").Size("sm.size") != 1 {
		t.Errorf("got %v, %v", v.Settings(), err)
	}
}
