package reference

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/testenv"
	_ "github.com/mcapool/mcapool/mpool/all"
	"github.com/mcapool/mcapool/registry"
)

var update = flag.Bool("update", false, "rewrite the page")

const (
	page    = "../../docs/parameters.md"
	heading = "# Parameters\n\n<!-- Generated from the declarations by `make parameters`. Do not edit. -->\n\n" +
		"Each name is relative to a pool: `sm.size` is `mpool.sm.size`, `pools.frames.sm.size` or `MPOOL_SM_SIZE`.\n" +
		"[Configuration](configuration.md) says how keys and values are written.\n"
)

func TestTheReferenceMatchesTheDeclarations(t *testing.T) {
	dir := t.TempDir()
	programs, err := filepath.Glob("../../cmd/mpool-plugin-*")
	testenv.Must(t, err)
	var plugins []string
	for _, program := range programs {
		name := strings.TrimPrefix(filepath.Base(program), "mpool-plugin-")
		_, err := testenv.BuildPlugin(dir, name)
		testenv.Must(t, err)
		plugins = append(plugins, name)
	}
	cfg, err := config.Load(config.Set("mpool.plugin.path", dir))
	testenv.Must(t, err)
	d, err := registry.Describe(cfg, "")
	testenv.Must(t, err)

	want := heading + "\n## Any component\n" + table(d.Settings)
	for _, c := range d.Components {
		kind := "Component"
		if slices.Contains(plugins, c.Name) {
			kind = "Plugin"
		}
		want += fmt.Sprintf("\n## %s\n\n%s: %s.\n%s", c.Name, kind, c.Help, table(c.Settings))
	}
	if *update {
		testenv.Must(t, os.WriteFile(page, []byte(want), 0o600))
	}
	got, err := os.ReadFile(page)
	testenv.Must(t, err)
	if strings.ReplaceAll(string(got), "\r\n", "\n") != want {
		t.Error("docs/parameters.md is stale: run make parameters")
	}
}

var escape = strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`)

func table(settings []config.Setting) string {
	rows := []string{"", "| Name | Type | Default | Meaning |", "|---|---|---|---|"}
	for _, s := range settings {
		value, meaning := "", escape.Replace(strings.ToUpper(s.Help[:min(1, len(s.Help))])+s.Help[min(1, len(s.Help)):])+"."
		if s.Default != "" {
			value = "`" + s.Default + "`"
		}
		if len(s.Choices) > 0 {
			meaning += " Choices: `" + strings.Join(s.Choices, "`, `") + "`."
		}
		if s.PerPool {
			meaning += " A named pool does not take it from `mpool`."
		}
		rows = append(rows, fmt.Sprintf("| `%s` | %v | %s | %s |", s.Name, s.Type, value, meaning))
	}
	return strings.Join(rows, "\n") + "\n"
}
