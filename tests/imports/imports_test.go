package imports

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
)

const (
	module = "github.com/mcapool/mcapool/"
	root   = "../.."
)

// layers has every package, lowest first. A package imports only from the rows
// above its own, and from its own entry. The longest entry that matches counts.
var layers = [][]string{
	{"mpool"}, // which imports only the standard library
	{"internal/sys/stdio", "internal/spelling"},
	{"internal/step"},
	{"internal/quantity"},
	{"internal/raw"},
	{"internal/proc"},
	{"internal/clock"},
	{"internal/cgroup"},
	{"internal/topology"},
	{"internal/sys/..."},
	{"internal/numa", "internal/mlock", "internal/verbs/..."},
	{"internal/format"},
	{"internal/pins", "internal/wake"},
	{"internal/core", "internal/mq", "internal/names"},
	{"internal/peer"},
	{"internal/heap", "internal/direct"},
	{"internal/debug", "mpool/budget"},
	{"internal/rawfile"},
	{"internal/shmfile"},
	{"mpool/base"},
	{"config/param"},
	{"registry/component"},
	{"config/...", "internal/finder"},
	{"registry"},
	{"mpool/sm/segment"},
	{"mpool/anon", "mpool/hugepage", "mpool/plugin/...", "mpool/queue", "mpool/rdma", "mpool/sm", "mpool/store"},
	{"mpool/all", "mpool/adapt", "mpool/metrics", "mpool/mpooltest"},
	{"cmd/...", "docs/...", "internal/testenv/..."},
	{"tests/..."},
}

// place returns the entry of a package and its row, which is -1 if it has none.
func place(pkg string) (entry string, row int) {
	row, longest := -1, 0
	for i, entries := range layers {
		for _, e := range entries {
			dir, isTree := strings.CutSuffix(e, "/...")
			if len(dir) > longest && (pkg == dir || isTree && strings.HasPrefix(pkg, dir+"/")) {
				entry, row, longest = e, i, len(dir)
			}
		}
	}
	return entry, row
}

func isStandard(pkg string) bool { return !strings.Contains(strings.Split(pkg, "/")[0], ".") }

// The files are parsed here, since go list leaves out those for other systems and tags.
func TestAPackageImportsOnlyLowerLayers(t *testing.T) {
	files := os.DirFS(root)
	testenv.Must(t, fs.WalkDir(files, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if name != "." && d.IsDir() && (d.Name() == "testdata" || d.Name() == "vendor" || d.Name()[0] == '.') {
			return fs.SkipDir
		}
		if path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		entry, row := place(path.Dir(name))
		if row < 0 {
			t.Errorf("%s: give its package a place in layers", name)
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path.Join(root, name), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value) // the parser has checked it
			pkg, own := strings.CutPrefix(imported, module)
			if other, otherRow := place(pkg); own && other != entry && otherRow >= row || row == 0 && !isStandard(imported) {
				t.Errorf("%s imports %s, which is not in a lower layer", name, pkg)
			}
		}
		return nil
	}))
}

// light is what any test may import. Neither module requires another.
var light = []string{"golang.org/x/sys", "pgregory.net/rapid"}

// go mod tidy loads the tests of each package that a program imports, so what
// those import must resolve in the user's module too.
func TestALibrarysTestsNeedNoModuleThatItDoesNot(t *testing.T) {
	modules, deps := map[string]string{}, map[string][]string{}
	for line := range strings.Lines(goList(t, "-deps", "-test", "-f", `{{.ImportPath}}|{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}|{{join .Deps "|"}}`, "./...")) {
		fields := strings.Split(strings.TrimSpace(line), "|")
		modules[fields[0]], deps[fields[0]] = fields[1], fields[2:]
	}
	modulesOf := func(pkg string) (used []string) {
		for _, dep := range deps[pkg] {
			used = append(used, modules[dep])
		}
		slices.Sort(used)
		return slices.Compact(used)
	}
	checked := 0
	for test := range deps {
		pkg, isTest := strings.CutSuffix(test, ".test")
		if top, _, _ := strings.Cut(strings.TrimPrefix(pkg, module), "/"); !isTest || top == "cmd" || top == "docs" || top == "tests" {
			continue
		}
		checked++
		allowed := slices.Concat(modulesOf(pkg), light, []string{""})
		if extra := slices.DeleteFunc(modulesOf(test), func(m string) bool { return slices.Contains(allowed, m) }); len(extra) > 0 {
			t.Errorf("the tests of %s also need %s: move those tests under tests/", pkg, strings.Join(extra, ", "))
		}
	}
	if checked == 0 {
		t.Error("go list named no tests")
	}
}

func goList(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Dir, cmd.Stderr = root, t.Output()
	out, err := cmd.Output()
	testenv.Must(t, err)
	return string(out)
}
