package providers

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

// guideBlock returns the one code block of docs/plugins.md that contains text.
func guideBlock(t *testing.T, text string) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/plugins.md")
	testenv.Must(t, err)
	blocks := regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	blocks = slices.DeleteFunc(blocks, func(b []string) bool { return !strings.Contains(b[1], text) })
	if len(blocks) != 1 {
		t.Fatalf("%d blocks of the guide contain %q", len(blocks), text)
	}
	return blocks[0][1]
}

func run(t *testing.T, dir string, argv ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir = dir
	cmd.Env = append(slices.DeleteFunc(cmd.Environ(), func(v string) bool { return strings.HasPrefix(v, "MPOOL") }), "GOWORK=off")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", argv, err, out)
	}
	return string(out)
}

func wantLines(t *testing.T, out string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(out) {
			t.Errorf("no line matches %q in:\n%s", pattern, out)
		}
	}
}

func TestTheGuideWorksAsWritten(t *testing.T) {
	root, err := filepath.Abs("../..")
	testenv.Must(t, err)
	write := func(t *testing.T, dir, name, text string) {
		t.Helper()
		testenv.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	mpoolctl := filepath.Join(t.TempDir(), "mpoolctl")
	testenv.Must(t, testenv.Install(mpoolctl, "cmd/mpoolctl"))
	demo := func(t *testing.T, name, plugins string) {
		t.Helper()
		dir := t.TempDir()
		write(t, dir, "pools.yaml", strings.ReplaceAll(guideBlock(t, "components: "+name), "/opt/mcapool/plugins", fmt.Sprintf("%q", plugins)))
		digest := strings.Fields(run(t, dir, "sha256sum", mpoolctl))[0]
		wantLines(t, run(t, dir, mpoolctl, "demo", "--config", "pools.yaml", mpoolctl), "^pool +"+name+",", "^consumer +"+digest+"$")
		wantLines(t, run(t, dir, mpoolctl, "info", "--config", "pools.yaml"), name+`[._](dir|quota)`)
	}

	t.Run("using a plugin", func(t *testing.T) { demo(t, "memfd", pluginDir) })
	t.Run("writing one in another module", func(t *testing.T) {
		testenv.Long(t)
		module := t.TempDir()
		write(t, module, "main.go", guideBlock(t, "func main()"))
		write(t, module, "main_test.go", guideBlock(t, "func TestConformance"))
		// This checkout and its requirements stand in for what go mod tidy would download.
		run(t, root, "cp", "go.mod", "go.sum", module)
		const path = "github.com/mcapool/mcapool"
		run(t, module, "go", "mod", "edit", "-module=example.com/scratch", "-require="+path+"@v0.0.0", "-replace="+path+"="+root)
		_, build, _ := strings.Cut(guideBlock(t, "go mod init"), "\n")
		wantLines(t, run(t, module, "sh", "-c", build), `^ok\s+example.com/scratch`)
		demo(t, "scratch", module)
	})
}
