package config_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/testenv"
)

// launch gives the test the variables that mpirun gives a rank.
func (m openMPI) launch(mpirun string, options ...string) {
	m.t.Helper()
	cmd := exec.Command(mpirun, append(options, "--allow-run-as-root", "--oversubscribe", "-n", "1", "env", "-0")...)
	cmd.Env = append(os.Environ(), "TMPDIR="+m.dir)
	out, err := cmd.Output()
	if err != nil {
		m.t.Fatalf("%s: %v\n%s", mpirun, err, out)
	}
	for pair := range strings.SplitSeq(string(out), "\x00") {
		if name, value, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "OMPI_") || strings.HasPrefix(name, "OPAL_") {
			m.t.Setenv(name, value)
		}
	}
}

func TestTheApplicationsFileBeatsOpenMPIsUnderEitherMpirun(t *testing.T) {
	for name, mpirun := range map[string]func(*testing.T) string{
		"4": func(t *testing.T) string { return testenv.Program(t, "mpirun.openmpi", "openmpi-bin") },
		"5": func(t *testing.T) string { return testenv.OpenMPI5(t, "mpirun") },
	} {
		t.Run(name, func(t *testing.T) {
			testenv.Long(t)
			m := newOpenMPI(t)
			t.Setenv("OMPIHOME", m.dir) // has mpirun 5 export the site's file too
			m.save(m.site, "mpool_sm_allocator = basic\nmpool_hugepage_page_size = 4m")
			m.save(m.user, "mpool_sm_min_size = \"1m\" # why\nmpool_hugepage_priority = 1\nmpool_hugepage_priority = 2\n"+
				"mpi_leave_pinned = 0\nmpool_cache_size = '3m' # why")
			m.launch(mpirun(t), "--mca", "mpool_hugepage_priority", "1", "--mca", "opal_leave_pinned", "1")
			own := write(t, "own.yaml", "mpool: {allocator: direct, sm.size: 2m, hugepage.priority: 3, leave_pinned: false}")
			v, err := load(t, config.OpenMPI(), config.File(own)).Resolve("", openMPIParams...)
			testenv.Must(t, err)
			for name, want := range map[string]string{
				"allocator":          own + ":1",
				"sm.size":            own + ":1",
				"hugepage.priority":  "environment OMPI_MCA_mpool_hugepage_priority",
				"leave_pinned":       "environment OMPI_MCA_opal_leave_pinned",
				"cache_size":         m.user + ":5",
				"hugepage.page_size": m.site + ":2",
			} {
				if got := v.Origin(name).String(); got != want {
					t.Errorf("%s is from %s, want %s", name, got, want)
				}
			}
		})
	}
}

func TestLinesThatMpirun5ExportsBeatOpenMPIsOtherFiles(t *testing.T) {
	mpirun, m := testenv.OpenMPI5(t, "mpirun"), newOpenMPI(t)
	m.save(m.user, "mpool_hugepage_priority = 1")
	m.launch(mpirun, "--mca", "mca_base_param_files", m.save(m.dir+"/a", "mpool_hugepage_priority = 2\nmpool_hugepage_page_size = 4m"))
	if got := m.agrees(); got != 1 {
		t.Errorf("the priority is %d", got)
	}
}

func TestASiteFileThatIsClosedToTheUserIsSkipped(t *testing.T) {
	m := newOpenMPI(t)
	testenv.Must(t, os.Chmod(m.save(m.site, "mpool_sm_min_size = 7"), 0))
	for _, dir := range []string{m.dir + "/etc", m.dir, filepath.Dir(m.dir)} {
		testenv.Must(t, os.Chmod(dir, 0o755))
	}
	if os.Geteuid() == 0 {
		runtime.LockOSThread() // the ID is the thread's
		defer runtime.UnlockOSThread()
		testenv.Must(t, syscall.Setfsuid(65534))
		defer func() { _ = syscall.Setfsuid(0) }()
	}
	if v := m.read(); v.IsSet("sm.size") {
		t.Errorf("got %v", v.Settings())
	}
}
