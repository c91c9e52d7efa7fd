package syntax

import (
	"strings"
	"testing"
)

func parseYAML(text string) ([]Entry, []Fault) {
	return Parse("f.yaml", []byte(text), func(top string) bool { return top == "mpool" })
}

func TestAYAMLErrorHasTheLineOfTheMistake(t *testing.T) {
	for text, want := range map[string]int{
		"# c\n\nmpool:\n  sm:\n    size: 1\n   mode: 2\nb: 1\n": 6,
		"a: 1\nmpool\nb: 2\nc: 3\n":                             2,
		"a: 1\nb: 2\nmpool: ]\n":                                3,
		"mpool: 'sm\na: 1\nb: 2\n":                              1,
		"a: 'b\n  c'\nmpool: 'sm\nd: 1\n":                       3,
		"# *b\na: 1\nmpool: *b\n":                               3,
		"a: 1\nb: \uffff\nc: 1\n":                               2,
		"mpool:\n\tsm:\n\t\tsize: 1\n\t- a\n":                   4,
	} {
		if _, faults := parseYAML(text); len(faults) != 1 || faults[0].Line != want {
			t.Errorf("%q: got %v, want line %d", text, faults, want)
		}
	}
}

func TestAnUnclosedYAMLListNamesTheLineWhereItBegins(t *testing.T) {
	_, faults := parseYAML("a: 1\nb: 2\nmpool: [sm, anon\nc: 3\n")
	if len(faults) != 1 || faults[0].Line != 4 || !strings.Contains(faults[0].Message, "begins on line 3") {
		t.Errorf("got %v", faults)
	}
}

func TestNoYAMLTagIsDroppedInSilence(t *testing.T) {
	for _, value := range []string{"!sm", "!!sm", "!!binary c20=", "!not [sm]", "!include {a: b}", "[!!sm ]"} {
		if _, faults := parseYAML("mpool: " + value); len(faults) != 1 || !strings.Contains(faults[0].Message, "as a tag") {
			t.Errorf("%s: got %v", value, faults)
		}
	}
}

func TestYAMLThatOtherToolsWriteIsRead(t *testing.T) {
	for _, text := range []string{"%YAML 1.2\n---\nmpool: sm\n", "mpool: !!str sm", "mpool: !!seq [~, sm, null]", "a: !env B\nmpool: sm"} {
		if entries, faults := parseYAML(text); faults != nil || len(entries) != 1 || entries[0].Text != "sm" {
			t.Errorf("%q: got %+v, %v", text, entries, faults)
		}
	}
}
