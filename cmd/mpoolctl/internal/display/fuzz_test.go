package display

import (
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzNoTextActsOnATerminal(f *testing.F) {
	f.Add("café\x1b[2J\n\t\xff\u202e")
	harmless := func(s string) bool {
		return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsGraphic(r) })
	}
	f.Fuzz(func(t *testing.T, text string) {
		if line := Line(text); !harmless(line) || harmless(text) && line != text {
			t.Errorf("Line(%q) = %q", text, line)
		}
		if message := Message(text); !harmless(strings.ReplaceAll(message, "\n  ", "")) {
			t.Errorf("Message(%q) = %q", text, message)
		}
	})
}
