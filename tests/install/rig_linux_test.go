//go:build !race

package install

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
)

const (
	module = "github.com/mcapool/mcapool"
	tag    = "v0.987.0"
)

// shell runs commands in one directory and environment.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func (s shell) in(dir string) shell { s.dir = dir; return s }

func (s shell) with(env ...string) shell { s.env = slices.Concat(s.env, env); return s }

// scratch moves to an empty directory that lasts as long as t.
func (s shell) scratch(t *testing.T) shell { s.t = t; return s.in(t.TempDir()) }

func (s shell) path(name string) string { return filepath.Join(s.dir, name) }

// run returns the standard output of a command that must succeed.
func (s shell) run(program string, args ...string) string {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), program, args...)
	var stderr strings.Builder
	cmd.Dir, cmd.Env, cmd.Stderr = s.dir, s.env, &stderr
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("%v: %v\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (s shell) says(pattern, program string, args ...string) {
	s.t.Helper()
	if out := s.run(program, args...); !regexp.MustCompile("(?m)" + pattern).MatchString(out) {
		s.t.Errorf("%s %q: no match for %q in:\n%s", program, args, pattern, out)
	}
}

// publish puts HEAD's files in a new repository, under a tag. It returns a shell
// there, whose git has a private configuration that finds the module in it.
func publish(t *testing.T) shell {
	t.Helper()
	root, err := filepath.Abs("../..")
	testenv.Must(t, err)
	if _, err := os.Stat(filepath.Join(root, ".git")); err != nil {
		t.Skipf("there is no HEAD to install outside a git checkout: %v", err)
	}
	testenv.Program(t, "git", "git")
	// Under a git hook or make, variables would redirect the commands here.
	foreign := regexp.MustCompile(`^(GIT_|MPOOL|MCAPOOL|PYTHON|PIP_|LD_LIBRARY_PATH=|MAKE|VERSION=|DIST=)`)
	checkout := shell{t, root, slices.DeleteFunc(os.Environ(), foreign.MatchString)}
	private, origin := checkout.scratch(t), checkout.scratch(t)
	checkout.run("git", "-c", "safe.directory="+root, "archive", "-o", private.path("head.tar"), "HEAD")

	settings := fmt.Sprintf("[url %q]\ninsteadOf = https://%s\n[user]\nname = test\nemail = test@example.com\n", "file://"+origin.dir, module)
	testenv.Must(t, os.WriteFile(private.path("gitconfig"), []byte(settings), 0o600))
	origin = origin.with("GIT_CONFIG_GLOBAL="+private.path("gitconfig"), "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file", "GOWORK=off")
	origin.run("tar", "-xf", private.path("head.tar"))
	origin.run("git", "init")
	origin.run("git", "add", "--force", ".")
	origin.run("git", "commit", "-m", "Release")
	origin.run("git", "tag", tag)
	return origin
}

// newcomer returns a shell with an empty module cache. It gets the module from
// origin, and the dependencies from the usual cache, which serves as a proxy.
func newcomer(origin shell) shell {
	origin.t.Helper()
	origin.run("go", "mod", "graph") // caches each go.mod that a build did not need
	downloads := filepath.Join(origin.run("go", "env", "GOMODCACHE"), "cache", "download")
	s := origin.scratch(origin.t)
	// With -trimpath, what the archive's build compiled is not compiled again.
	return s.with("GOMODCACHE="+s.path("modules"), "GOPROXY=file://"+downloads, "GOFLAGS=-modcacherw -trimpath",
		"GOPRIVATE="+module, "GONOPROXY="+module, "GOSUMDB=off")
}
