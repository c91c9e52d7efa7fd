package testenv

import (
	"strings"
	"testing"
)

func TestABaselineAcceptsOnlyAChangeThatHasItsEntry(t *testing.T) {
	const (
		released  = "p.F int, p.T struct, p.T.X int"
		upgrading = "\n## Unreleased\n\n### Upgrading\n\n"
		news      = upgrading + "### New\n\n"
	)
	b := Baseline{Name: func(line string) string { return strings.Fields(line)[0] }}
	for name, c := range map[string]struct{ now, changelog, refused string }{
		"no change":                     {released, "", ""},
		"a removal with no step":        {"p.T struct, p.T.X int", upgrading, "p.F int"},
		"a removal with its step":       {"p.T struct, p.T.X int", upgrading + "| Use `p.E` or `p.F` | Stop. |", ""},
		"a change with its step":        {"p.F bool, p.T struct, p.T.X int", upgrading + "| Use `p.F` | Convert it. |", ""},
		"an empty step":                 {"p.T struct, p.T.X int", upgrading + "| Use `p.F` | |", "p.F int"},
		"a longer name's step":          {"p.T struct, p.T.X int", upgrading + "| Use `p.Fn` | Stop. |", "p.F int"},
		"a mention in another's step":   {"p.T struct, p.T.X int", upgrading + "| Use `p.E` | Use `p.F` instead. |\n| Lack `p.F` | Get it. |", "p.F int"},
		"a removal given as news":       {"p.T struct, p.T.X int", news + "| Use `p.F` | Stop. |", "p.F int"},
		"a step of an earlier release":  {"p.T struct, p.T.X int", upgrading + "## v1\n\n### Upgrading\n\n| Use `p.F` | Stop. |", "p.F int"},
		"a type gone with its members":  {"p.F int", upgrading + "| Use `p.T` | Stop. |", ""},
		"a member of a type that stays": {"p.F int, p.T struct", upgrading + "| Use `p.T` | Stop. |", "p.T.X int"},
		"an addition with no entry":     {released + ", p.G int", news, "p.G int"},
		"an addition with its entry":    {released + ", p.U struct, p.U.X int", news + "- `p.U` is new.", ""},
	} {
		gone, added := b.unexplained(strings.Split(released, ", "), strings.Split(c.now, ", "), c.changelog)
		if got := strings.Join(append(gone, added...), ", "); got != c.refused {
			t.Errorf("%s: refused %q, want %q", name, got, c.refused)
		}
	}
}
