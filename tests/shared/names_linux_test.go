package shared

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/registry"
)

// install writes the test's program to a new file, with version after its end.
func install(t *testing.T, path, version string) string {
	t.Helper()
	program, err := os.ReadFile("/proc/self/exe")
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(path+".new", append(program, version...), 0o755))
	testenv.Must(t, os.Rename(path+".new", path))
	return path
}

func running(path, dir string) func(*exec.Cmd) {
	return func(cmd *exec.Cmd) { cmd.Path, cmd.Args, cmd.Dir = path, []string{path}, dir }
}

func TestTheUnnamedPoolBelongsToOneExecutable(t *testing.T) {
	o, dir, elsewhere := unnamed(t), t.TempDir(), t.TempDir()
	app, link := install(t, filepath.Join(dir, "my..app\n"), "1"), filepath.Join(elsewhere, "link")
	testenv.Must(t, os.Symlink(app, link))
	first := join(t, o, running(app, "/"))
	wantMeeting(t, first, join(t, o, running(install(t, filepath.Join(elsewhere, "my..app\n"), "1"), "/")), false)
	wantMeeting(t, first, join(t, o, running(link, "/")), true)
	wantMeeting(t, first, join(t, o, running("./my..app\n", dir)), true)

	// These have started, and open the pool only after their file was replaced or moved.
	replaced := join(t, fresh(t), running(app, "/"))
	moved := join(t, fresh(t), running(install(t, app, "2"), "/"))
	testenv.Must(t, os.Rename(app, app+".old"))
	wantMeeting(t, first, join(t, o, running(install(t, app, "3"), "/")), true)
	wantMeeting(t, first, replaced.open(o), true)
	wantMeeting(t, first, moved.open(o), true)
}

func TestTwoExecutablesMeetInAJobOrWithPersist(t *testing.T) {
	o, other := unnamed(t), running(install(t, filepath.Join(t.TempDir(), "other"), ""), "/")
	job := withEnv("SLURM_JOB_ID=7")
	wantMeeting(t, join(t, o, job), join(t, o, job, other), true)
	o.Persist = true
	wantMeeting(t, join(t, o), join(t, o, other), true)
}

func TestAProgramIsItsPackageUnderGoRunAndAtASharedPath(t *testing.T) {
	testenv.Long(t)
	dir := fresh(t).Dir
	segment := func(command ...string) string {
		t.Helper()
		out, err := exec.Command(command[0], append(command[1:], dir)...).CombinedOutput()
		if err != nil {
			t.Fatalf("%q: %v\n%s", command, err, out)
		}
		return string(out)
	}
	const pkg, file = "./testdata/locate", "testdata/locate/main.go"
	first := segment("go", "run", "-buildvcs=false", pkg)
	if rebuilt := segment("go", "run", "-buildvcs=false", "-ldflags=-s -X=main.version=2", pkg); rebuilt != first {
		t.Errorf("go run opened %s, and then %s", first, rebuilt)
	}
	if cached := segment("go", "run", "-C", pkg, "-buildvcs=false", "."); cached != first {
		t.Errorf("go run opened %s, and from another directory %s", first, cached)
	}

	app := install(t, filepath.Join(t.TempDir(), "app"), "")
	o := sm.Options{Dir: dir}
	join(t, o, running(app, "/"))
	testenv.Must(t, os.Remove(app))
	testenv.Must(t, exec.Command("go", "build", "-o", app, file).Run())
	if _, err := os.Stat(segment(app)); err == nil {
		t.Error("another program at the same path joined the first one's segment")
	}
}

// asRootOf starts a peer as "unshare -Ur" would for the user.
func asRootOf(uid int) func(*exec.Cmd) {
	return func(cmd *exec.Cmd) {
		asUser(0)(cmd)
		inNamespace(syscall.CLONE_NEWUSER)(cmd)
		ids := []syscall.SysProcIDMap{{HostID: uid, Size: 1}}
		cmd.SysProcAttr.UidMappings, cmd.SysProcAttr.GidMappings = ids, ids
	}
}

func TestUsersWhoAreRootInTheirOwnNamespacesStayThemselves(t *testing.T) {
	testenv.Namespaces(t)
	for _, persist := range []bool{false, true} {
		o := unnamed(t)
		o.Persist = persist
		root, first := join(t, o), join(t, o, asRootOf(owner))
		wantMeeting(t, first, root, false)
		wantMeeting(t, first, join(t, o, asRootOf(guest)), false)
		wantMeeting(t, first, join(t, o, asRootOf(owner)), true)
		wantMeeting(t, first, join(t, o, asUser(owner)), true)
	}
}

func openConfigured(t *testing.T, dir, name string) (mpool.Mpool, error) {
	t.Helper()
	cfg, err := config.Load(config.Set("mpool", "sm"), config.Set("mpool_sm_dir", dir), config.Set("mpool_sm_size", "4M"))
	testenv.Must(t, err)
	pool, err := registry.Open(cfg, name)
	if err == nil {
		t.Cleanup(func() { testenv.Must(t, pool.Finalize()) })
	}
	return pool, err
}

func TestOneConfiguredPoolIsOneSegment(t *testing.T) {
	long := strings.Repeat("é", 127)
	for _, c := range []struct {
		a, b string
		meet bool
	}{
		{"block-cache", "Block_Cache", true},
		{"block-cache", "blockcache", false},
		{"default", "", false},
		{long + "a", long + "A", true},
		{long + "a", long + "b", false},
	} {
		dir := fresh(t).Dir
		a, err := openConfigured(t, dir, c.a)
		testenv.Must(t, err)
		b, err := openConfigured(t, dir, c.b)
		testenv.Must(t, err)
		got, err := mpool.Import(b, transfer(t, a, 1))
		if (err == nil) != c.meet {
			t.Errorf("importing from %q into %q: %v, want them to meet: %t", c.a, c.b, err, c.meet)
		}
		testenv.Must(t, b.Free(got))
	}
}

// store leaves a persistent segment with one transfer.
func store(t *testing.T, dir, name string, prepare ...func(*exec.Cmd)) mpool.Handle {
	t.Helper()
	p := join(t, sm.Options{Dir: dir, Name: name, Size: 4 * mib, Persist: true}, prepare...)
	defer finalize(p)
	return p.produce(opTransfer, 100, 's')
}

func TestOpenNamesAPersistentSegmentUnderAnOldDefaultName(t *testing.T) {
	testenv.Namespaces(t)
	host, err := os.Hostname()
	testenv.Must(t, err)
	job := sha256.Sum256([]byte(host + "\x007\x00"))
	for _, c := range []struct {
		name, old string
		persist   bool
		prepare   func(*exec.Cmd)
	}{
		{"without persist", "u0-default", false, withEnv()},
		{"in a user namespace", "u0-default", true, asRootOf(owner)},
		{"in a job", fmt.Sprintf("u0-job%x-default", job[:8]), true, withEnv("SLURM_JOB_ID=7")},
	} {
		t.Run(c.name, func(t *testing.T) {
			o := unnamed(t)
			o.Persist = c.persist
			h, p := store(t, o.Dir, c.old, c.prepare), start(t, c.prepare)
			testenv.WantError(t, p.try(request{Op: opOpen, Options: o}), mpool.ErrInvalid, c.old, "sm.name", "mpoolctl rm")
			if files, _ := os.ReadDir(o.Dir); len(files) != 2 {
				t.Errorf("the refusal left %v", files)
			}
			o.Name = c.old
			p.open(o).consume(h, 's')
		})
	}
}

func TestOpenNamesAPersistentSegmentUnderAnotherSpellingOfThePool(t *testing.T) {
	dir, old := fresh(t).Dir, fmt.Sprintf("u%d-pool-block-cache", os.Geteuid())
	store(t, dir, old)
	for _, name := range []string{"block-cache", "block_cache"} {
		_, err := openConfigured(t, dir, name)
		testenv.WantError(t, err, mpool.ErrInvalid, old, "sm.name")
	}
	// With a segment under each name, the one of today's name opens.
	store(t, dir, fmt.Sprintf("u%d-pool-block_cache", os.Geteuid()))
	_, err := openConfigured(t, dir, "block-cache")
	testenv.Must(t, err)
}

func TestAnOldDefaultNameStandsInTheWayOnlyIfPersistentAndRenamed(t *testing.T) {
	o, old := unnamed(t), fmt.Sprintf("u%d-default", os.Geteuid())
	passing := join(t, sm.Options{Dir: o.Dir, Name: old})
	wantMeeting(t, passing, join(t, o), false)
	finalize(passing)
	h := store(t, o.Dir, old)
	o.Persist = true
	join(t, o).consume(h, 's')
}
