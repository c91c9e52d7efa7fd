package testenv

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A Baseline is a file of facts that users rely on, one to a line.
type Baseline struct {
	Path, Changelog string
	// Name returns what the changelog calls the subject of a line.
	Name func(line string) string
	// Normal, if it is set, rewrites a recorded line in today's terms.
	Normal func(line string) string
}

// RecordFlag defines -record, whose value is for [Baseline.Check].
func RecordFlag() *bool {
	return flag.Bool("record", false, "write today's names into the baseline")
}

// Check fails for each difference from now that the changelog has no entry for.
// With record an addition needs none, and the file is rewritten if nothing fails.
func (b Baseline) Check(tb testing.TB, now []string, record bool) {
	tb.Helper()
	text, err := os.ReadFile(b.Path)
	Must(tb, err)
	changelog, err := os.ReadFile(b.Changelog)
	Must(tb, err)
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\r' || r == '\n' })
	gone, added := b.unexplained(recorded, now, string(changelog))
	for _, line := range gone {
		tb.Errorf("gone or changed, though users rely on it: %s\nKeep it, or add a row to Upgrading in CHANGELOG.md: | Use `%s` | What to do instead. |", line, b.Name(line))
	}
	if !record {
		for _, line := range added {
			tb.Errorf("new: %s\nName `%s` in CHANGELOG.md, or run make api-baseline.", line, b.Name(line))
		}
	} else if len(gone) == 0 {
		Must(tb, os.WriteFile(b.Path, fmt.Appendln(nil, strings.Join(slices.Sorted(slices.Values(now)), "\n")), 0o600))
	}
}

// unexplained returns the lines that went and came without an entry under Unreleased.
func (b Baseline) unexplained(recorded, now []string, changelog string) (gone, added []string) {
	before, after := map[string]string{}, map[string]string{}
	for _, line := range recorded {
		if b.Normal != nil {
			line = b.Normal(line)
		}
		before[line] = b.Name(line)
	}
	for _, line := range now {
		after[line] = b.Name(line)
	}
	unreleased := section(changelog, "## ", "Unreleased")
	// A step for another change often mentions a name in passing, so only this form counts.
	steps := regexp.MustCompile(`(?m)^\| Use [^|]*\|\s*[^|\s]`).FindAllString(section(unreleased, "### ", "Upgrading"), -1)
	return onlyIn(before, after, strings.Join(steps, "\n")), onlyIn(after, before, unreleased)
}

// onlyIn returns the lines that a has and b lacks, unless entries names them as code.
// A type or a command that b lacks altogether stands for its members too.
func onlyIn(a, b map[string]string, entries string) (lines []string) {
	inA, inB := slices.Collect(maps.Values(a)), slices.Collect(maps.Values(b))
	named := func(name string) bool { return strings.Contains(entries, "`"+name+"`") }
	for line, name := range a {
		_, explained := b[line]
		explained = explained || named(name)
		for i, r := range name {
			if owner := name[:i]; !explained && (r == '.' || r == ' ') {
				explained = named(owner) && slices.Contains(inA, owner) && !slices.Contains(inB, owner)
			}
		}
		if !explained {
			lines = append(lines, line)
		}
	}
	slices.Sort(lines)
	return lines
}

// section returns the Markdown under a heading, up to the next one of its level.
func section(text, level, title string) string {
	_, text, _ = strings.Cut(text, "\n"+level+title)
	text, _, _ = strings.Cut(text, "\n"+level)
	return text
}
