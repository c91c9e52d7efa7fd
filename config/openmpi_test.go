package config_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/testenv"
)

var openMPIParams = slices.Concat(params, []config.Param{
	{Name: "leave_pinned", Type: config.Bool, Default: "true"},
	{Name: "cache_size", Type: config.Size},
	{Name: "hugepage.priority", Type: config.Int, Default: "50"},
	{Name: "hugepage.page_size", Type: config.Size, Default: "2M"},
})

// openMPI is an installation and a home directory of a test's own.
type openMPI struct {
	t                         *testing.T
	dir, site, user, override string
}

func newOpenMPI(t *testing.T) openMPI {
	t.Helper()
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "OMPI") || strings.HasPrefix(name, "OPAL_") {
			t.Setenv(name, "") // restores it afterwards
			_ = os.Unsetenv(name)
		}
	}
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	t.Setenv("OPAL_SYSCONFDIR", dir+"/etc")
	return openMPI{t, dir, dir + "/etc/openmpi-mca-params.conf", dir + "/.openmpi/mca-params.conf", dir + "/etc/openmpi-mca-params-override.conf"}
}

func (m openMPI) save(path, text string) string {
	m.t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text+"\n"), 0o600)); err != nil {
		m.t.Fatal(err)
	}
	return path
}

func (m openMPI) read() config.Values {
	m.t.Helper()
	cfg := load(m.t, config.OpenMPI())
	v, err := cfg.Resolve("", openMPIParams...)
	if err = errors.Join(err, cfg.CheckAll(namesOf(slices.Concat(params, openMPIParams)))); err != nil {
		m.t.Fatal(err)
	}
	return v
}

// agrees compares the parameters that both have with what Open MPI 4 and 5 say,
// and returns the priority.
func (m openMPI) agrees() int {
	m.t.Helper()
	v := m.read()
	m.ompiInfoSays("mpool", map[string]any{
		"mpool":                    strings.Join(v.List("components"), ","),
		"mpool_hugepage_priority":  v.Int("hugepage.priority"),
		"mpool_hugepage_page_size": v.Size("hugepage.page_size"),
	})
	return v.Int("hugepage.priority")
}

func (m openMPI) ompiInfoSays(framework string, values map[string]any) {
	m.t.Helper()
	if testenv.Quick() {
		return
	}
	var asking sync.WaitGroup
	defer asking.Wait()
	ask := func(program string) {
		out, err := exec.Command(program, "--parsable", "--level", "9", "--param", framework, "all").Output()
		for name, ours := range values {
			theirs := regexp.MustCompile(`:param:` + name + `:value:(.*)`).FindStringSubmatch(string(out))
			if err != nil || theirs == nil || theirs[1] != fmt.Sprint(ours) {
				m.t.Errorf("%s is %v here, but %s says %q, %v", name, ours, program, theirs, err)
			}
		}
	}
	// A subtest, so that one which is missing skips only itself.
	m.t.Run("4", func(t *testing.T) {
		program := testenv.Program(t, "ompi_info", "openmpi-bin")
		asking.Go(func() { ask(program) })
	})
	m.t.Run("5", func(t *testing.T) {
		program := testenv.OpenMPI5(t, "ompi_info")
		asking.Go(func() { ask(program) })
	})
}

func TestOmpiInfoAgreesOnPrecedence(t *testing.T) {
	m := newOpenMPI(t)
	const key = "mpool_hugepage_priority"
	for i, strengthen := range []func(){
		func() { m.save(m.site, key+" = 1") },
		func() { m.save(m.user, key+" = 99\n"+key+" = 2") },
		func() {
			t.Setenv("OMPI_MCA_mca_base_param_files", m.dir+"/missing,"+m.save(m.dir+"/a", key+"=3")+","+m.user)
		},
		func() {
			t.Setenv("OMPI_MCA_mca_base_envar_file_prefix", m.save(m.dir+"/tune", "-mca btl self --mca "+key+" 4 -x A=b")+","+m.user)
		},
		func() { t.Setenv("OMPI_MCA_"+key, "5") },
		func() { m.save(m.override, key+" = 6") },
	} {
		strengthen()
		if got := m.agrees(); got != i+1 {
			t.Errorf("the priority is %d, want %d", got, i+1)
		}
	}
	t.Setenv("OMPI_MCA_mca_base_param_files", "none")
	_ = os.Unsetenv("OMPI_MCA_" + key)
	if got := m.agrees(); got != 50 {
		t.Errorf("with no files the priority is %d", got)
	}
}

func TestOmpiInfoAgreesOnWellFormedValues(t *testing.T) {
	testenv.Long(t)
	m := newOpenMPI(t)
	for _, text := range []string{
		"mpool=hugepage\nmpool_hugepage_page_size=1g\nmpool_hugepage_priority=-3",
		"# a\n\n// b\n\tmpool = ^sm,rdma\nmpool_hugepage_page_size\t=\t64k  \nmpool_hugepage_priority = 0x10",
		"mpool_hugepage_page_size = 16M", "mpool_hugepage_page_size = 0x400000", "mpool_hugepage_page_size = 4096",
		"opal_mpool = hugepage\nopal_mpool_hugepage_priority = 3",
	} {
		m.save(m.user, text)
		m.agrees()
	}
}

func TestOmpiInfoAgreesOnComments(t *testing.T) {
	m := newOpenMPI(t)
	for text, want := range map[string]int{
		"K = 1\n/*\nK = 2\n--mca mpool sm\n**/ mpool_hugepage_page_size = 4m\n/* K = 3 */\n/*/\nK = 4":          1,
		"# /*\n// /*\nbtl = a /*\n-x A=/* --mca btl /*\n/* a */ /* b */ K = 2 /* c */":                          2,
		"--mca K 3 /* --mca K 4\nK = 5 */ mpool = sm\nnote /*\nK = 6\n*/\n-x A=b /*\n--mca K 7\n*/ # --mca K 8": 3,
	} {
		m.save(m.user, strings.ReplaceAll(text, "K", "mpool_hugepage_priority"))
		if got := m.agrees(); got != want {
			t.Errorf("%q: the priority is %d, want %d", text, got, want)
		}
	}
}

func TestOmpiInfoAgreesOnLeavePinned(t *testing.T) {
	m := newOpenMPI(t)
	for text, want := range map[string]bool{"2": true, "00": false} {
		m.save(m.site, "mpi_leave_pinned = "+text)
		if got := m.read().Bool("leave_pinned"); got != want {
			t.Errorf("%s is %t", text, got)
		}
		m.ompiInfoSays("mpi", map[string]any{"mpi_leave_pinned": want})
	}
}

func TestOmpiInfoAgreesOnWhereFilesAre(t *testing.T) {
	const tune = "mca_base_envar_file_prefix="
	for variables, want := range map[string]int{
		"mca_param_files=~/a":                                 1, // the page size comes from a
		"mca_param_files=none":                                50,
		"opal_mca_base_param_files=~/a":                       2,
		"mca_base_param_files=none mca_param_files=a":         2,
		tune + "stock":                                        3,
		tune + "./stock":                                      4,
		tune + "a,missing":                                    1,
		tune + "stock mca_base_param_file_path=missing:~/own": 5,
		tune + "stock mca_base_param_file_path_force=~/own":   5,
	} {
		t.Run(strings.ReplaceAll(variables, ",", " "), func(t *testing.T) { // Open MPI would split a home with a comma
			m := newOpenMPI(t)
			t.Chdir(m.dir)
			t.Setenv("OPAL_DATADIR", m.dir+"/share")
			for i, file := range []string{m.user, "a", "share/openmpi/amca-param-sets/stock", "stock", "own/stock"} {
				text := fmt.Sprint("mpool_hugepage_priority = ", i+1)
				if file == "a" {
					text += "\nmpool_hugepage_page_size = 4m"
				}
				m.save(file, text)
			}
			for pair := range strings.FieldsSeq(variables) {
				name, value, _ := strings.Cut(pair, "=")
				t.Setenv("OMPI_MCA_"+name, value)
			}
			if got := m.agrees(); got != want {
				t.Errorf("the priority is %d, want %d", got, want)
			}
		})
	}
}

func TestSiteFilesLoadWithOurLinesAppended(t *testing.T) {
	files, _ := filepath.Glob("../../shared/mca-files/*.conf")
	if len(files) == 0 {
		t.Skip("there are no site files in ../shared/mca-files, beside the repository")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			data, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			m := newOpenMPI(t)
			m.save(m.site, string(data)+"\nmpool_sm_min_size = 128m\nmpool_hugepage_priority = 70\nmpool_hugepage_page_size = 1G")
			v := m.read()
			origin := fmt.Sprintf("%s:%d", m.site, strings.Count(string(data), "\n")+2)
			if v.Size("sm.size") != 128<<20 || v.Origin("sm.size").String() != origin || m.agrees() != 70 {
				t.Errorf("got %v", v.Settings())
			}
			if resolve(t, load(t, config.File(file)), "").IsSet("components") {
				t.Error("another framework's key was taken for ours")
			}
		})
	}
}

func TestOpenMPIsNamesSetOurParameters(t *testing.T) {
	for _, c := range [][4]string{
		{"mpool_sm_min_size", "1.5G", "sm.size", "1.5G"},
		{"mpool_sm_allocator", "basic", "allocator", "bucket"},
		{"mpool_rdma_rcache_size_limit", "1T", "cache_size", "1T"},
		{"mpool_grdma_rcache_size_limit", "'8m'", "cache_size", "8m"},
		{"mpi_leave_pinned", "FALSE", "leave_pinned", "FALSE"},
		{"opal_leave_pinned", "-1", "leave_pinned", "true"},
		{"ompi_mpi_leave_pinned", "0", "leave_pinned", "false"},
		{"opal_mpool_sm_min_size", "1m", "sm.size", "1m"},
		{"mpool", "grdma, memkind,sm", "components", "rdma,sm"},
		{"mpool", "^memkind", "components", ""},
		{"mpool_sm_persist", "on", "sm.persist", "on"},
	} {
		t.Run(c[0], func(t *testing.T) {
			m := newOpenMPI(t)
			want := func(origin string) {
				t.Helper()
				for _, s := range m.read().Settings() {
					if s.Name == c[2] && (s.Value != c[3] || s.Origin.String() != origin) {
						t.Errorf("%s is %q from %v, want %q from %s", s.Name, s.Value, s.Origin, c[3], origin)
					}
				}
			}
			m.save(m.user, "\ufeff"+c[0]+" = "+c[1]+" # why\r")
			want(m.user + ":1")
			t.Setenv("OMPI_MCA_"+c[0], c[1])
			want("environment OMPI_MCA_" + c[0])
			if resolve(t, load(t, config.Env()), "").IsSet(c[2]) {
				t.Error("Open MPI's places were read unasked")
			}
		})
	}
}

func TestOnlyOurLinesOfOpenMPIsFilesAreJudged(t *testing.T) {
	m := newOpenMPI(t)
	t.Setenv("OMPI_MCA_mpool_base_verbose", "100")
	m.save(m.site, "[odd]\nbtl \"self\nmpool_sm_verbose = 1\nmpool_memkind_priority = x\nmpool_grdma_print_stats = 1\nmpi_leave_pinned_pipeline = 1\nmpool_sm_min_size =")
	for _, s := range m.read().Settings() {
		if s.Origin != (config.Origin{}) {
			t.Errorf("%s was set by %v", s.Name, s.Origin)
		}
	}
	m.save(m.user, "mpool_sm_sise = 1")
	wantInvalid(t, check(load(t, config.OpenMPI()), ""), "mca-params.conf:1: ", "sm.size?")
	m.save(m.user, "\nmpool_sm_min_size 1")
	_, err := config.Load(config.OpenMPI())
	wantInvalid(t, err, "mca-params.conf:2: ")
}

func TestTheSiteFileAndTheStockSetsAreThoseOfTheOpenMPIInUse(t *testing.T) {
	m := newOpenMPI(t)
	m.save(m.site, "mpool_sm_min_size = 7")
	if err := os.Chmod(m.save(m.dir+"/bin/ompi_info", ""), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("OPAL_SYSCONFDIR", "")
	t.Setenv("OPAL_PREFIX", "")
	t.Setenv("PATH", m.dir+"/bin")
	m.save(m.dir+"/share/openmpi/amca-param-sets/stock", "mpool_cache_size = 8")
	t.Setenv("OMPI_MCA_mca_base_envar_file_prefix", "stock")
	if v := m.read(); v.Size("sm.size") != 7 || v.Size("cache_size") != 8 {
		t.Errorf("got %v", v.Settings())
	}
	m.save(m.dir+"/other/etc/openmpi-mca-params-override.conf", "mpool_sm_min_size = 9")
	t.Setenv("OMPI_LIBDIR_LOC", m.dir+"/other/lib")
	if got := m.read().Size("sm.size"); got != 9 {
		t.Errorf("under the mpirun of another installation, sm.size is %d", got)
	}
}
