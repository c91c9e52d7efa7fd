package syntax

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

// cost returns the bytes that parsing allocates, and those that it hands on to its caller.
func cost(name, text string) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	entries, _ := Parse(name, []byte(text), func(top string) bool { return ours(strings.ToLower(top)) })
	runtime.ReadMemStats(&after)
	total := after.TotalAlloc - before.TotalAlloc
	for _, e := range entries {
		total += uint64(len(e.Key()) + len(e.Text))
	}
	return total
}

func TestCostGrowsNoFasterThanTheFile(t *testing.T) {
	// The second and the fourth part of each file are repeated n times.
	for name, parts := range map[string][]string{
		"alias as top-level keys.yaml": {"a: &a ", "KKKKKKKK", "\n", "*a : 1\n"},
		"alias as our keys.yaml":       {"a: &a ", "KKKKKKKK", "\nmpool:\n", " *a : 1\n"},
		"alias as values.yaml":         {"a: &a ", "KKKKKKKK", "\nmpool:\n", " b: *a\n"},
		"alias as items.yaml":          {"a: &a ", "KKKKKKKK", "\nmpool: [", "*a,", "]"},
		"merged list.yaml":             {"m: &m {}\na: &a [", "*m,*m,", "]\n", "<<: *a\n"},
		"merged mapping.yaml":          {"a: &a {", "K,K,", "}\n", "<<: *a\n"},
		"empty merges.yaml":            {"a: &a {", "<<: [],", "}\nmpool:\n", " b: *a\n"},
		"tag prefix.yaml":              {"%TAG ! ", "KKKKKKKK", "\n---\na: [", "!a b,", "]"},
		"long prefix.yaml":             {"? mpool.", "KKKKKKKK", "\n:\n", " b: 1\n"},
		"long prefix.toml":             {"[mpool.", "KKKKKKKK", "]\n", "b = 1\n"},
		"long prefix.json":             {`{"mpool.`, "KKKKKKKK", `": {`, `"b": 1,`, "}}"},
		"nesting.yaml":                 {"mpool: ", "{a: ", "1", "}"},
		"nesting.toml":                 {"mpool = ", "{a = ", "1", "}"},
		"nesting.json":                 {`{"mpool": `, `{"a": `, "1", "}", "}"},
		"late error.yaml":              {"", "a: 1\n", "]"},
		"mistakes.conf":                {"", "mpool = 'a\nb\n"},
		"mistakes on one line.json":    {`{"mpool": {`, `"a": [[]],`, "}}"},
	} {
		file := func(n int) string {
			var b strings.Builder
			for i, part := range parts {
				b.WriteString(strings.Repeat(part, 1+i%2*(n-1)))
			}
			return b.String()
		}
		// Eight times the file costs 8 times as much if cost is linear, and 64 times if it is quadratic.
		if small, large := cost(name, file(500)), cost(name, file(4000)); large > 16*small {
			t.Errorf("%s: %d bytes, and %d for eight times the file", name, small, large)
		}
	}
}

// Work that allocates nothing must still end at the limit.
func TestEveryUseOfAnAliasCountsAgainstTheLimits(t *testing.T) {
	for _, anchor := range []string{
		"{" + strings.Repeat("<<: [],", 200) + "}",
		"[" + strings.Repeat("~,", 200) + "]",
		`"` + strings.Repeat(`\n`, 20_000) + `"`,
	} {
		_, faults := parseYAML("a: &a " + anchor + "\nmpool:\n" + strings.Repeat(" b: *a\n", 200))
		if !strings.Contains(fmt.Sprint(faults), "counting each use of an alias") {
			t.Errorf("%.20s: got %v", anchor, faults)
		}
	}
}
