package components

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/debug"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/registry"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func allocSmall(p mpool.Mpool, size int) mpool.Buffer { return must(p.Alloc(size, 0)) }
func allocLarge(p mpool.Mpool) mpool.Buffer           { return must(p.Alloc(100_000, 0)) }

func wantInProfile(t *testing.T, path, index string, patterns ...string) {
	t.Helper()
	out, err := exec.Command("go", "tool", "pprof", "-top", "-lines", "-nodefraction=0", "-unit=B", "-sample_index="+index, path).CombinedOutput()
	for _, pattern := range patterns {
		if err != nil || !regexp.MustCompile(pattern).Match(out) {
			t.Fatalf("go tool pprof: %v, want %s in:\n%s", err, pattern, out)
		}
	}
}

func TestGoToolPprofOpensTheProfileOfARunningProgramAndOfItsLeaks(t *testing.T) {
	testenv.Long(t) // the first use of go tool pprof compiles it
	dir := t.TempDir()
	t.Setenv("MPOOL_DEBUG_PROFILE", filepath.Join(dir, "live-%p.pprof"))
	path := filepath.Join(dir, fmt.Sprintf("live-%d.pprof", os.Getpid()))
	cfg := must(config.Load(config.Env(), config.Set("mpool", "anon")))
	p, other := must(registry.Open(cfg, "")), must(registry.Open(cfg, "frames"))
	for range 3 {
		allocSmall(p, 100)
	}
	large := allocLarge(other)
	for start := time.Now(); !strings.Contains(string(must(os.ReadFile(path))), "allocLarge"); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			t.Fatal("the profile is not rewritten")
		}
	}
	wantInProfile(t, path, "inuse_space", `^Type: inuse_space`, `\n +100000B .*allocLarge \S+_test.go:\d+`, `\n +300B .*allocSmall`)
	wantInProfile(t, path, "inuse_objects", `\n +1B? .*allocLarge`, `\n +3B? .*allocSmall`)

	testenv.WantError(t, p.Finalize(), mpool.ErrLeak, "allocSmall")
	testenv.Must(t, errors.Join(other.Free(large), other.Finalize()))
	wantInProfile(t, path, "inuse_space", `of 300B total`, `\n +300B .*allocSmall`)
	if files := must(os.ReadDir(dir)); len(files) != 1 {
		t.Errorf("the directory has %v", files)
	}
}

func TestAProfileThatCannotBeWrittenShowsInStatsAndAtFinalize(t *testing.T) {
	dir := t.TempDir()
	link := filepath.Join(dir, "link")
	testenv.Must(t, os.Symlink("elsewhere", link))
	for _, path := range []string{dir, link, filepath.Join(dir, "missing", "file")} {
		p, err := registry.Open(must(config.Load(config.Set("mpool", "anon"), config.Set("mpool_debug_profile", path))), "")
		testenv.Must(t, err)
		testenv.Must(t, p.Free(allocLarge(p)))
		if !must(mpool.StatsOf(p)).ProfileFailing {
			t.Errorf("the statistics do not say that %s cannot be written", path)
		}
		testenv.WantError(t, p.Finalize(), mpool.ErrInvalid, "debug_profile", path, "cannot be written")
	}
}

func TestAProfileIsWrittenOnceItsDirectoryIsThere(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "late", "live.pprof")
	p := must(registry.Open(must(config.Load(config.Set("mpool", "anon"), config.Set("mpool_debug_profile", path))), ""))
	testenv.Must(t, os.Mkdir(filepath.Dir(path), 0o700))
	for start := time.Now(); must(mpool.StatsOf(p)).ProfileFailing; time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			t.Fatal("the profile is not tried again")
		}
	}
	must(os.Stat(path))
	testenv.Must(t, p.Finalize())
}

func TestContainersWithOneHostNameAndPIDHaveAProfileEach(t *testing.T) {
	if testenv.Role() == "container" {
		cfg := must(config.Load(config.Env(), config.Set("mpool", "anon")))
		testenv.Must(t, errors.Join(must(registry.Open(cfg, "a")).Finalize(), must(registry.Open(cfg, "b")).Finalize()))
		return
	}
	testenv.Namespaces(t)
	dir := t.TempDir()
	t.Setenv("MPOOL_DEBUG_PROFILE", filepath.Join(dir, "%h-%p-%r.pprof"))
	for range 2 {
		cmd := testenv.Child(t, "container", "-test.run=^"+t.Name()+"$")
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	if files := must(filepath.Glob(filepath.Join(dir, must(os.Hostname())+"-1-????????.pprof"))); len(files) != 2 {
		t.Errorf("the directory has %v", must(os.ReadDir(dir)))
	}
}

func TestAPoolMayTurnOffTheDebugModeThatItInherits(t *testing.T) {
	path := filepath.Join(t.TempDir(), "live.pprof")
	cfg := must(config.Load(config.Set("mpool", "anon"), config.Set("mpool_debug_profile", path), config.Set("pools.hot.debug", "off")))
	p := must(registry.Open(cfg, "hot"))
	if _, wrapped := p.(*debug.Pool); wrapped {
		t.Error("the pool is in debug mode")
	}
	testenv.Must(t, p.Finalize())
}

func TestProgramsDoNotLinkRuntimePprof(t *testing.T) {
	deps := string(must(exec.Command("go", "list", "-deps", "../../mpool/base").Output()))
	if !strings.Contains(deps, "mcapool/internal/debug\n") || strings.Contains(deps, "runtime/pprof\n") {
		t.Errorf("base depends on:\n%s", deps)
	}
}
