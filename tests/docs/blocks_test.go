package docs

import (
	"errors"
	"fmt"
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

// guidePlugin runs only under a host, in tests/providers.
const guidePlugin = examplesDir + "/plugins/scratch"

func TestEveryGoBlockComesFromCodeThatRuns(t *testing.T) {
	for _, p := range manual(t) {
		for _, b := range p.blocks {
			if err := checkBlock(repository, b); err != nil {
				t.Errorf("%s:%d: %v", p.path, b.line, err)
			}
		}
	}
}

func TestABlockThatIsNotRealIsCaught(t *testing.T) {
	const examples = `package p

func ExampleRuns() {
	shared()
	runs()
	// Output:
}

func ExampleOnlyCompiles() {
	shared()
	compiles()
}
`
	const program = "docs/examples/a/main.go"
	for _, c := range []struct{ name, source, language, text, want string }{
		{"a program", program, "go", "one()\n  two()", ""},
		{"an example", "p/p_test.go", "go", "shared()\nruns()", ""},
		{"a shell command", "", "sh", "make", ""},
		{"no source", "", "go", "one()", "<!-- source"},
		{"another name for Go", "", "Golang", "one()", "<!-- source"},
		{"a missing source", "gone.go", "go", "one()", "does not exist"},
		{"an edited line", program, "go", "one(1)", "differs"},
		{"a line left out", program, "go", "one()\nthree()", "differs"},
		{"an edited config file", "a.yaml", "yaml", "a: 2", "differs"},
		{"library code", "p/p.go", "go", "one()", "no test runs"},
		{"an example without output", "p/p_test.go", "go", "compiles()", "Output comment"},
	} {
		t.Run(c.name, func(t *testing.T) {
			markdown := "```" + c.language + "\n" + c.text + "\n```\n"
			if c.source != "" {
				markdown = "<!-- source: " + c.source + " -->\n" + markdown
			}
			code := &fstest.MapFile{Data: []byte("\tone()\n\ttwo()\n\tthree()\n")}
			files := fstest.MapFS{
				"a.md":        {Data: []byte(markdown)},
				"a.yaml":      {Data: []byte("a: 1\n")},
				"p/p_test.go": {Data: []byte(examples)},
				"p/p.go":      code,
				program:       code,
			}
			err := checkBlock(files, mustReadPage(t, files, "a.md").blocks[0])
			if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func checkBlock(files fs.FS, b block) error {
	isGo := b.language == "go" || b.language == "golang"
	if b.source == "" {
		if isGo {
			return errors.New("a Go block needs <!-- source: PATH --> on the line before it")
		}
		return nil
	}
	source, err := fs.ReadFile(files, b.source)
	if err != nil {
		return err
	}
	have, want := trimmedLines(string(source)), trimmedLines(strings.TrimSpace(b.text))
	var starts []int
	for i := 0; i+len(want) <= len(have); i++ {
		if slices.Equal(have[i:i+len(want)], want) {
			starts = append(starts, i+1)
		}
	}
	switch {
	case len(starts) == 0:
		return fmt.Errorf("the block differs from %s: copy it again", b.source)
	case !isGo:
		return nil
	case strings.HasSuffix(b.source, "_test.go"):
		return checkInExample(b.source, source, starts, len(want))
	case path.Dir(path.Dir(b.source)) != examplesDir && path.Dir(b.source) != guidePlugin || path.Ext(b.source) != ".go":
		return fmt.Errorf("no test runs %s: use a program in %s/NAME or an Example", b.source, examplesDir)
	}
	return nil
}

// checkInExample wants the n lines at one of starts to lie in an Example that go
// test runs. One without an Output comment is only compiled.
func checkInExample(name string, source []byte, starts []int, n int) error {
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, name, source, parser.ParseComments)
	if err != nil {
		return err
	}
	for _, example := range doc.Examples(file) {
		if example.Output == "" && !example.EmptyOutput {
			continue
		}
		if _, wholeFile := example.Code.(*ast.File); wholeFile {
			return nil
		}
		first, last := positions.Position(example.Code.Pos()).Line, positions.Position(example.Code.End()).Line
		if slices.ContainsFunc(starts, func(start int) bool { return first <= start && start+n-1 <= last }) {
			return nil
		}
	}
	return fmt.Errorf("in %s the block is not inside an Example with an Output comment", name)
}

func trimmedLines(text string) []string {
	var lines []string
	for line := range strings.Lines(text) {
		lines = append(lines, strings.TrimSpace(line))
	}
	return lines
}
