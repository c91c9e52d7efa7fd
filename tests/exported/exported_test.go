package exported

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
)

var record = testenv.RecordFlag()

func nameOf(line string) string { return strings.Fields(line)[0] }

func TestTheReleasedAPIIsKept(t *testing.T) {
	testenv.Long(t)
	cmd := exec.Command("go", "list", "-export", "-f", "{{.ImportPath}} {{.Export}}", "./...")
	cmd.Dir, cmd.Env, cmd.Stderr = "../..", append(os.Environ(), "GOOS=linux"), t.Output()
	out, err := cmd.Output()
	testenv.Must(t, err)
	private := regexp.MustCompile(`/mcapool/(cmd|docs|tests)/|/internal(/|$)`)
	files := map[string]string{}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(files[path]) })
	var packages []*types.Package
	for line := range strings.Lines(string(out)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		if private.MatchString(path) {
			continue
		}
		files[path] = file
		p, err := compiled.Import(path)
		testenv.Must(t, err)
		if slices.ContainsFunc(packages, func(other *types.Package) bool { return other.Name() == p.Name() }) {
			t.Fatalf("two public packages are named %s, and the baseline cannot tell them apart", p.Name())
		}
		packages = append(packages, p)
	}
	now := list(packages)
	testenv.Baseline{Path: "testdata/released.txt", Changelog: "../../CHANGELOG.md", Name: nameOf, Normal: now.normal}.Check(t, now.lines, *record)
}

func TestOnlyWhatBreaksAProgramIsMissedFromTheList(t *testing.T) {
	const (
		released = "type T struct{ X int }; func (T) M(a int) {}; type I interface{ M(int) }; func F(t []T) {}"
		moved    = "type T = q.T; type I interface{ M(int) }; func F([]T) {}"
		same     = "type T struct{ X int }; func (T) M(b int) {}"
	)
	before := list(compile(t, "m/q", "", released))
	for name, c := range map[string]struct{ path, q, p, want string }{
		"a move to a public package":    {"m/q", same, moved, ""},
		"a move to an internal package": {"m/internal/q", same, moved, ""},
		"a move and a new name":         {"m/q", strings.ReplaceAll(same, "T", "U"), strings.Replace(moved, "q.T", "q.U", 1), ""},
		"a move that changes a field":   {"m/internal/q", strings.Replace(same, "X int", "X bool", 1), moved, "p.T.X"},
		"a move that loses a method":    {"m/q", "type T struct{ X int }", moved, "p.T.M"},
		"a copy in place of an alias":   {"m/q", same, strings.Replace(released, "[]T", "[]q.T", 1), "p.F"},
		"a pointer receiver":            {"m/q", "", strings.Replace(released, "(T)", "(*T)", 1), "p.T.M"},
		"a further field":               {"m/q", "", strings.Replace(released, "X int", "X, Y int", 1), ""},
		"a field that ends comparison":  {"m/q", "", strings.Replace(released, "X int", "X int; y []int", 1), "p.T"},
		"a further interface method":    {"m/q", "", strings.Replace(released, "M(int)", "M(int); N()", 1), "p.I"},
		"a variadic parameter":          {"m/q", "", strings.Replace(released, "[]T", "...T", 1), "p.F"},
	} {
		now := list(compile(t, c.path, c.q, c.p))
		var missed []string
		for _, line := range before.lines {
			if !slices.Contains(now.lines, now.normal(line)) {
				missed = append(missed, nameOf(line))
			}
		}
		if got := strings.Join(slices.Compact(missed), " "); got != c.want {
			t.Errorf("%s: %q is missed, want %q", name, got, c.want)
		}
	}
}

type onePackage struct{ *types.Package }

func (p onePackage) Import(string) (*types.Package, error) { return p.Package, nil }

// compile returns the package m/p, which may import the package at qPath.
func compile(t *testing.T, qPath, q, p string) []*types.Package {
	t.Helper()
	if strings.Contains(p, "q.") {
		p = `import "` + qPath + `"; ` + p
	}
	var last onePackage
	for _, source := range [][2]string{{qPath, q}, {"m/p", p}} {
		positions := token.NewFileSet()
		file, err := parser.ParseFile(positions, "", "package "+path.Base(source[0])+"; "+source[1], 0)
		testenv.Must(t, err)
		last.Package, err = (&types.Config{Importer: last}).Check(source[0], positions, []*ast.File{file}, nil)
		testenv.Must(t, err)
	}
	return []*types.Package{last.Package}
}
