//go:build !race

package install

import (
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
)

func TestAReleaseWorksOutsideTheCheckout(t *testing.T) {
	testenv.Long(t)
	origin := publish(t)
	user := newcomer(origin)

	app := user.scratch(t)
	testenv.Must(t, os.CopyFS(app.dir, os.DirFS(origin.path("docs/examples/hello"))))
	app.run("go", "mod", "init", "example.com/hello")
	app.run("go", "get", module+"/mpool/all")
	app.run("go", "build")

	t.Run("by go get", func(t *testing.T) {
		s := user.scratch(t).in(app.dir)
		s.says(regexp.QuoteMeta(tag), "go", "list", "-m", module)
		s.says(`^hello, pool\nprivate`, "./hello")
		s.with("MPOOL_CONFIG=shared.yaml", "MPOOL_SM_DIR="+t.TempDir()).says(`^hello, pool\nother processes can map it`, "./hello")
	})

	// The rest run side by side, since each spends much of its time in one linker.
	t.Run("by go install", func(t *testing.T) {
		t.Parallel()
		s := user.scratch(t)
		s.with("GOBIN="+s.dir).run("go", "install", module+"/cmd/...@latest")
		if _, err := os.Stat(s.path("libmcapool")); err == nil {
			t.Error("the C library was installed as a program")
		}
		tryOut(s, s.path("mpoolctl"), s.dir, app)
	})

	t.Run("by pip from git", func(t *testing.T) {
		t.Parallel()
		tryPython(origin.scratch(t), "git+file://"+origin.dir)
	})

	t.Run("from the archive and the wheel", func(t *testing.T) {
		t.Parallel()
		testenv.Program(t, "make", "make")
		s := origin.scratch(t)
		s.in(origin.dir).run("make", "dist", "DIST="+s.dir)
		name := fmt.Sprintf("mcapool-%s-linux-%s", tag, runtime.GOARCH)
		s.says(regexp.QuoteMeta(name)+`\.tar\.gz: OK`, "sha256sum", "--check", "SHA256SUMS")
		wheel := regexp.MustCompile(`mcapool-\S+-py3-none-manylinux_2_(\d+)_\w+\.whl`).FindStringSubmatch(s.run("cat", "SHA256SUMS"))
		if wheel == nil {
			t.Fatal("SHA256SUMS has no wheel")
		}
		tryPython(s.scratch(t), s.path(wheel[0]))

		s.run("tar", "-xzf", name+".tar.gz")
		s = s.in(s.path(name))
		for _, file := range []string{"LICENSE", "README.md", "docs/command-line.md", "licenses/github.com/hashicorp/go-plugin/LICENSE"} {
			_, err := os.Stat(s.path(file))
			testenv.Must(t, err)
		}
		tryOut(s, s.path("bin/mpoolctl"), s.path("plugins"), app)
		tryC(s)
		checkNeeds(t, s.path("lib/libmcapool.so"), wheel[1])
	})
}

// tryPython installs the package in a new environment, without an index, and passes a message with it.
func tryPython(s shell, requirement string) {
	s.t.Helper()
	system := testenv.Program(s.t, "python3", "python3-pip")
	s.run(system, "-m", "venv", "--without-pip", "venv") // which would take seconds to copy
	python := s.path("venv/bin/python")
	s.run(system, "-m", "pip", "--python", python, "install", "--no-index", "--no-cache-dir", "--disable-pip-version-check", requirement)
	s.says(`^`+regexp.QuoteMeta(tag[1:])+` hello$`, python, "-I", "-c", `
import importlib.metadata, mcapool
files = {str(file).split("dist-info/")[-1] for file in importlib.metadata.files("mcapool")}
assert {"mcapool/py.typed", "licenses/LICENSE", "licenses/golang.org/x/sys/LICENSE"} <= files, files
with mcapool.open("test", dir=".", size="4MiB") as pool:
    buffer = pool.alloc(5)
    buffer.view()[:] = b"hello"
    pool.sender("jobs").send(buffer)
    with pool.receiver("jobs").receive() as message:
        print(importlib.metadata.version("mcapool"), bytes(message.buffer.view()).decode())
`)
}

// tryC builds the manual's example with the manual's commands, in an unpacked archive.
func tryC(archive shell) {
	t := archive.t
	t.Helper()
	testenv.Program(t, "pkg-config", "pkg-config")
	page, err := os.ReadFile(archive.path("docs/c.md"))
	testenv.Must(t, err)
	_, commands, _ := strings.Cut(string(page), "```sh\n")
	commands, _, _ = strings.Cut(commands, "```")
	s := archive.scratch(t).with("DIR=" + archive.dir)
	// The example's pool moves from /dev/shm, where another run may have one of that name.
	source, err := os.ReadFile(archive.path("docs/examples/queue.c"))
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(s.path("queue.c"), bytes.Replace(source, []byte(`{"size=`), []byte(`{"dir=.", "size=`), 1), 0o600))
	s.says(`^`+regexp.QuoteMeta(tag[1:])+`\nhello$`, "sh", "-ec", commands+"pkg-config --modversion mcapool; ./a.out")
}

// checkNeeds holds the library to its wheel's tag: it needs only glibc, of that minor version at most.
func checkNeeds(t *testing.T, library, minor string) {
	t.Helper()
	file, err := elf.Open(library)
	testenv.Must(t, err)
	defer file.Close() //nolint:errcheck // it was only read
	needs, err := file.DynamicVersionNeeds()
	testenv.Must(t, err)
	libraries, err := file.ImportedLibraries()
	testenv.Must(t, err)
	for _, name := range libraries {
		if !regexp.MustCompile(`^(libc|libdl|libpthread|libresolv|ld-linux.*)\.so`).MatchString(name) {
			t.Errorf("the library needs %s", name)
		}
	}
	most, err := strconv.Atoi(minor)
	testenv.Must(t, err)
	for _, need := range needs {
		for _, version := range need.Needs {
			var n int
			if _, err := fmt.Sscanf(version.Dep, "GLIBC_2.%d", &n); err != nil || n > most {
				t.Errorf("the library needs %s, and the wheel says glibc 2.%d", version.Dep, most)
			}
		}
	}
}

// tryOut runs the demo, and the library program on each of the plugins.
func tryOut(s shell, mpoolctl, plugins string, app shell) {
	s.t.Helper()
	s = s.with("MPOOL_SM_DIR="+s.t.TempDir(), "MPOOL_PLUGIN_PATH="+plugins)
	s.says(`^mpoolctl version `+regexp.QuoteMeta(tag)+` `, mpoolctl, "--version")

	input, err := os.ReadFile(mpoolctl)
	testenv.Must(s.t, err)
	s.says(fmt.Sprintf(`(?s)by a queue to process.*^consumer +%x$`, sha256.Sum256(input)), mpoolctl, "demo", mpoolctl)

	s = s.in(app.dir)
	s.with("MPOOL_COMPONENTS=memfd").says(`^hello, pool$`, "./hello")
	s.with("MPOOL_COMPONENTS=file", "MPOOL_FILE_DIR="+s.t.TempDir()).says(`^hello, pool$`, "./hello")
}

// go install refuses a module that has either directive, and go get ignores them.
func TestTheRootModuleReplacesAndExcludesNothing(t *testing.T) {
	var mod struct{ Require, Replace, Exclude []any }
	root := shell{t, filepath.Join("..", ".."), os.Environ()}
	testenv.Must(t, json.Unmarshal([]byte(root.run("go", "mod", "edit", "-json")), &mod))
	if len(mod.Require) == 0 || len(mod.Replace)+len(mod.Exclude) > 0 {
		t.Errorf("go.mod has %+v", mod)
	}
}
