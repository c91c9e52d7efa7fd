package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/registry"
)

func TestCheckAndInfoRefuseWhatOpenRefuses(t *testing.T) {
	for pool, want := range map[string]string{
		"components: sm, sm.size: 2T":                         "sm.size is 2 TiB",
		"components: sm, sm.mode: 0440":                       "sm.mode is 0440",
		"components: sm, sm.mode: 0":                          "sm.mode is 0,",
		"components: sm, sm.name: a/b":                        `sm.name "a/b"`,
		"components: sm, sm.backing: memfd, sm.persist: true": "sm.persist is on",
		"components: sm, allocator: direct":                   "cannot serve a shared pool",
		"cache_count: -1":                                     "cache_count -1",
		"access: remote_write":                                "needs a registrar",
		"access: remote_read, registrar: mlock":               "needs a registrar",
		"anon.size: 2T":                                       "anon.size is 2 TiB",
		"numa_policy: bind":                                   "numa_nodes is empty",
	} {
		file := writeFile(t, "p.yaml", []byte("pools:\n  p: {"+pool+"}"))
		mpoolctl(t, "config", "check", file).exits(exitFailure).says(`pool "p": .*` + want + `.*p.yaml:2`)
		mpoolctl(t, "info", "--config", file).exits(exitFailure).says(want).leavesNothing()
		cfg, err := config.Load(config.File(file), config.Set("mpool_sm_dir", t.TempDir()))
		testenv.Must(t, err)
		if _, err := registry.Open(cfg, "p"); !errors.Is(err, mpool.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: Open says %v", pool, err)
		}
	}
}

func TestCheckJudgesComponentsThatCannotRunHere(t *testing.T) {
	file := writeFile(t, "p.yaml", []byte("pools:\n  a: {components: hugepage, hugepage.page_size: 3M}\n  b: {components: rdma, registrar: mlock}"))
	mpoolctl(t, "config", "check", file).exits(exitFailure).says(`"a": hugepage.page_size is 3 MiB`, `"b": registrar is mlock`)
}

func TestCheckPassesSoundPoolsAndOpensNone(t *testing.T) {
	dir := t.TempDir()
	file := writeFile(t, "p.yaml", []byte(`pools:
  direct: {allocator: direct}
  kept: {components: sm, sm.persist: true, sm.dir: `+dir+`}
  nic: {components: rdma, access: remote_write, numa_nodes: device}
  both: {components: sm, registrar: rdma, access: remote_read}`))
	mpoolctl(t, "config", "check", file).exits(0).says(`no mistakes`, `^kept +sm$`)
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("check left %v, %v", left, err)
	}
	mpoolctl(t, "config", "chek", file).exits(exitUsage)
}

func TestCheckReportsEveryMistakeOnce(t *testing.T) {
	plugins := t.TempDir()
	_, err := testenv.BuildPlugin(plugins, "file")
	testenv.Must(t, err)
	mistakes := []string{
		"mpool_alocator = direct", "mpool_anon_size = lots", "mpool_cache_count = -1", "mpool_file_dirr = /x", "mpool_file_priority = high",
		"mpool_pools_a_sm_size = 2T", "mpool_pools_a_sm_mode = 0440", "mpool_pools_b = smm", "mpool_pools_c_sm_sise = 1", "mpool_gpu_size = 1",
	}
	file := writeFile(t, "p.conf", []byte(strings.Join(mistakes, "\n")+"\nmpool_pools_a_file_dir = /x\nmpool_plugin_path = "+plugins))
	r := mpoolctl(t, "config", "check", file).exits(exitFailure).leavesNothing()
	lines := map[string]bool{}
	for _, m := range regexp.MustCompile(`p\.conf:(\d+)`).FindAllStringSubmatch(r.stderr.String(), -1) {
		lines[m[1]] = true
	}
	delete(lines, "12") // where plugins were sought
	found := regexp.MustCompile(`(?m)^  .*?p\.conf:`).FindAllString(r.stderr.String(), -1)
	if len(found) != len(mistakes) || len(lines) != len(mistakes) || lines["11"] {
		t.Errorf("want each of the first %d lines once:\n%s", len(mistakes), &r.stderr)
	}

	foreign := writeFile(t, "p.conf", []byte("mpool_gpu_size = 1"))
	mpoolctl(t, "config", "check", foreign).exits(exitFailure).says("--allow-unknown")
	mpoolctl(t, "config", "check", "--allow-unknown", foreign).exits(0)
}

func TestCheckLetsAnotherProgramsComponentPassOnRequest(t *testing.T) {
	file := writeFile(t, "p.yaml", []byte("pools:\n  secrets: {components: nodump, nodump.fork: wipe}"))
	mpoolctl(t, "config", "check", file).exits(exitFailure).says(`no component "nodump"`)
	mpoolctl(t, "config", "check", "--allow-unknown", file).exits(0).says(`^secrets +that depends on the program`)
	slip := writeFile(t, "p.yaml", []byte("mpool: {components: anno}"))
	mpoolctl(t, "config", "check", "--allow-unknown", slip).exits(exitFailure).says("did you mean anon")
}

func TestCheckMakesNoPoolOfAWrongSize(t *testing.T) {
	check := func(text string) *run { return mpoolctl(t, "config", "check", writeFile(t, "p.conf", []byte(text))) }
	check("mpool_pools_frames = sm\nmpool_pools_frames_sm_min_size = 1G").exits(exitFailure).says("unknown parameter mpool_pools_frames_sm_min_size")
	check("mpool_pools_a_size = 1G\nmpool_pools_a_gpu_size = 1G").exits(exitFailure).says("unknown parameter mpool_pools_a_gpu_size")
	check("mpool_pools_block_cache_size = 4M").exits(exitFailure).says("pools.block.cache_size or pools.block_cache.size")
	check("mpool_pools_size = 4M").exits(exitFailure).says("a size goes under mpool")
	r := check("mpool_pools_block_cache_size = 4M\nmpool_pools_block_cache_components = anon").exits(0).says(`^block_cache +anon`)
	if strings.Contains(r.stdout.String(), "\nblock ") {
		t.Errorf("it lists a pool that nobody has:\n%s", &r.stdout)
	}
}

func TestCheckRefusesAFileThatSetsNothing(t *testing.T) {
	file := writeFile(t, "p.yaml", []byte("components: sm\nsm: {size: 1G}"))
	mpoolctl(t, "config", "check", file).exits(exitFailure).says("sets nothing", "under mpool")
}

func TestASlipInThePluginKeysStartsNoPlugin(t *testing.T) {
	dir := t.TempDir()
	mark := filepath.Join(dir, "ran")
	testenv.Must(t, os.Chmod(dir, 0o700))
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "mpool-plugin-x"), []byte("#!/bin/sh\n: > '"+mark+"'\n"), 0o700))
	for _, c := range []struct {
		key  string
		runs bool
	}{{"mpool_plugin_sha265", false}, {"mpool.plugn.sha256", false}, {"mpool.plugin.checksum", false}, {"mpool_alocator", true}} {
		mpoolctl(t, "config", "check", writeFile(t, "p.conf", []byte(c.key+" = x:00\nmpool_plugin_path = "+dir))).exits(exitFailure)
		if _, err := os.Stat(mark); (err == nil) != c.runs {
			t.Errorf("%s: the plugin's mark: %v", c.key, err)
		}
	}
}

func TestASlipInThePluginKeysStartsNoPluginHoweverManyMistakesComeFirst(t *testing.T) {
	dir := scriptPlugin(t, "x", `: >"$D/ran"`)
	var text strings.Builder
	for i := range 30 {
		fmt.Fprintf(&text, "mpool_sm_bad%d = 1\n", i)
	}
	file := writeFile(t, "p.conf", []byte(text.String()+"mpool_plugin_sha265 = x:00\nmpool_plugin_path = "+dir))
	mpoolctl(t, "info", "--config", file).exits(exitFailure)
	mpoolctl(t, "config", "check", file).exits(exitFailure).says("did you mean plugin.sha256")
	if _, err := os.Stat(filepath.Join(dir, "ran")); err == nil {
		t.Error("the plugin ran unchecked")
	}
}

func TestCheckNamesKeysThatHaveNoEffect(t *testing.T) {
	check := func(name, text string) *run { return mpoolctl(t, "config", "check", writeFile(t, name, []byte(text))) }
	check("p.yaml", "mpool: {sm: {size: 1M}}").exits(0).says(`p.yaml:1: mpool.sm.size has no effect`)
	check("p.yaml", "pools:\n  a: {components: sm, anon.size: 1M}").exits(0).says(`p.yaml:2: pools.a.anon.size has no effect`)
	check("p.yaml", "pools: {a: {anon.size: 1M, sm.size: 1M}}").exits(0).says(`pools.a.sm.size has no effect`, `^a +anon$`)
	check("p.yaml", "mpool:\n  components: sm\nsm:\n  size: 1M").exits(0).says(`p.yaml: sm has no effect at the top level`)
	check("p.toml", "[mpool]\ncomponents = 'sm'\n[sm]\nsize = '1M'").exits(0).says(`p.toml: sm has no effect at the top level`)
	check("p.yaml", "mpool: sm\nallocator: direct").exits(0).says(`p.yaml: allocator has no effect at the top level`)
	check("p.toml", "[sm]\nsize = '1M'").exits(exitFailure).says(`p.toml: sm has no effect at the top level`)
	r := check("p.yaml", `server: {port: 1}
mpool: {size: 1M, sm.mode: "0640", hugepage.priority: 1}
pools:
  bodies: {sm: {size: 1MiB}}
  spare: {components: [anon, hugepage], hugepage.transparent: true}
  nic: {registrar: rdma, rdma.device: mlx5_0, rdma.relaxed_ordering: true}`).exits(0).says(`^bodies +sm$`)
	if strings.Contains(r.stdout.String(), "warning") {
		t.Errorf("every key has an effect, but:\n%s", &r.stdout)
	}
}

func TestCheckRefusesTwoSizesForOneSegment(t *testing.T) {
	for second, status := range map[string]int{
		"sm: {name: x, size: 2M}": exitFailure, "sm.name: x, size: 2M": exitFailure,
		"sm: {name: x, size: 1000k}": 0, "sm: {name: x}": 0, "sm: {name: y, size: 2M}": 0, "sm: {name: x, size: 2M, dir: /tmp}": 0,
	} {
		r := mpoolctl(t, "config", "check", writeFile(t, "p.yaml", []byte("pools:\n  a: {sm: {name: x, size: 1M}}\n  b: {"+second+"}"))).exits(status)
		if status != 0 {
			r.says(`p.yaml:3: the segment "x" has 2 MiB here but 1 MiB at .*p.yaml:2`)
		}
	}
}

func TestInitWritesAFileThatPassesCheckAndNeverOverwrites(t *testing.T) {
	for _, name := range []string{"p.yaml", "p.toml", "p.conf"} {
		path := filepath.Join(t.TempDir(), name)
		mpoolctl(t, "config", "init", path).exits(0)
		mpoolctl(t, "config", "check", path).exits(0).says(`^frames +sm$`, `^\(default\) +anon$`)
		text, err := os.ReadFile(path)
		testenv.Must(t, err)

		uncommented := regexp.MustCompile(`(?m)^( *)# `).ReplaceAll(text, []byte("$1"))
		testenv.Must(t, os.WriteFile(path, uncommented, 0o600))
		mpoolctl(t, "config", "init", path).exits(exitFailure).says("never overwrites")
		mpoolctl(t, "config", "check", path).exits(0)
		mpoolctl(t, "info", "--config", path).exits(0).says(`^  sm\.transit_ttl .*` + name + `:\d+`)
	}
	mpoolctl(t, "config", "init", filepath.Join(t.TempDir(), "p.jsonc")).exits(exitFailure).says("no JSON")
	mpoolctl(t, "config", "init").exits(0).says(`^  # size: 0$`, `^  ## sm\.size is size for`)
}

func TestOpenMPIsPlacesAreReadOnlyOnRequest(t *testing.T) {
	t.Setenv("OMPI_MCA_mca_base_param_files", "none")
	t.Setenv("OMPI_MCA_mpool_sm_min_size", "64m")
	mpoolctl(t, "info").exits(0).says(`^  sm\.size +size +0 +default`)
	mpoolctl(t, "info", "--open-mpi").exits(0).says(`^  sm\.size +size +64m +environment OMPI_MCA_mpool_sm_min_size`)
}

func TestCheckReadsASitesFileAsOpenMPIDoes(t *testing.T) {
	const others = "/* The site's\n   defaults. */\nbtl = ^uct,openib\n--mca pml ob1 -x A=b\nmpool_base_verbose = 0\n"
	check := func(text string) *run {
		return mpoolctl(t, "config", "check", "--open-mpi", writeFile(t, "site.conf", []byte(others+text)))
	}
	t.Setenv("OMPI_MCA_mpool_sm_min_size", "1m") // must not hide the file's
	check("").exits(0).says(`no mistakes`, `nothing there concerns a pool`)
	check("mpi_leave_pinned = 0\nmpool_sm_allocator = basic\nmpool = memkind,sm").exits(0).says(`^\(default\) +sm$`)
	check("mpool_sm_min_size = abc\nmpool_sm_sise = 1").exits(exitFailure).says(`site.conf:6: `, `site.conf:7: .*sm.size\?`)
	mpoolctl(t, "config", "check", "--open-mpi", t.TempDir()+"/missing.conf").exits(exitFailure).says(`cannot read`)
	mpoolctl(t, "config", "check", "--open-mpi", writeFile(t, "p.toml", []byte("[mpool]\nsise = 1"))).exits(exitFailure).says(`without --open-mpi`)
	mpoolctl(t, "config", "check", writeFile(t, "site.conf", []byte("btl = self"))).exits(exitFailure).says(`add --open-mpi`)

	t.Setenv("OMPI_MCA_mca_base_param_files", writeFile(t, "user.conf", []byte("mpool_sm_sise = 1")))
	mpoolctl(t, "config", "check", "--open-mpi").exits(exitFailure).says(`user.conf:1: `)
	mpoolctl(t, "config", "check").exits(exitUsage)
}

func TestCheckRefusesLeavePinnedOffOnlyInAPoolThatPins(t *testing.T) {
	file := writeFile(t, "p.yaml", []byte(`mpool: {leave_pinned: false}
pools:
  a: {components: rdma, allocator: bucket}
  b: {components: sm, registrar: mlock}
  c: {components: anon, allocator: bucket, registrar: mlock}`))
	mpoolctl(t, "config", "check", file).exits(exitFailure).says(`"a": leave_pinned is off.*p.yaml:1`, `"b": .*cannot serve a shared pool`, `"c": leave_pinned is off`)
	file = writeFile(t, "p.yaml", []byte("mpool: {leave_pinned: false}\npools: {a: rdma, b: sm, c: {allocator: bucket}}"))
	mpoolctl(t, "config", "check", file).exits(0)
}

func TestInfoCountsAPoolAsConfiguredOnlyByASizeOfItsOwn(t *testing.T) {
	mpoolctl(t, "info", "--pool", "tx_dma", "--mca", "mpool_size", "4M").exits(0).says(`^pool +tx_dma \(not configured`)
	mpoolctl(t, "info", "--pool", "tx_dma", "--mca", "mpool_pools_tx_dma_size", "4M").exits(0).says(`^pool +tx_dma$`)
}
