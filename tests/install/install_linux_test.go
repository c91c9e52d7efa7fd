//go:build !race

package install

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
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

	t.Run("by go install", func(t *testing.T) {
		s := user.scratch(t)
		s.with("GOBIN="+s.dir).run("go", "install", module+"/cmd/...@latest")
		tryOut(s, s.path("mpoolctl"), s.dir, app)
	})

	t.Run("from the archive", func(t *testing.T) {
		testenv.Program(t, "make", "make")
		s := origin.scratch(t)
		s.in(origin.dir).run("make", "dist", "DIST="+s.dir)
		name := fmt.Sprintf("mcapool-%s-linux-%s", tag, runtime.GOARCH)
		s.says(regexp.QuoteMeta(name), "sha256sum", "--check", "SHA256SUMS")
		s.run("tar", "-xzf", name+".tar.gz")
		s = s.in(s.path(name))
		for _, file := range []string{"LICENSE", "README.md", "docs/command-line.md", "licenses/github.com/hashicorp/go-plugin/LICENSE"} {
			_, err := os.Stat(s.path(file))
			testenv.Must(t, err)
		}
		tryOut(s, s.path("bin/mpoolctl"), s.path("plugins"), app)
	})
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
