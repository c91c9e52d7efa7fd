package display

import "testing"

func TestLineEscapesOnlyWhatATerminalWouldActOn(t *testing.T) {
	for in, want := range map[string]string{
		`plain "name" C:\dir é 日本`: `plain "name" C:\dir é 日本`,
		"\x1b[2Jtitle\a":           `\x1b[2Jtitle\a`,
		"a\r\nb\tc":                `a\r\nb\tc`,
		"\u009b31m \x9b":           `\u009b31m \x9b`,
		"txt.\u202eexe":            `txt.\u202eexe`,
	} {
		if got := Line(in); got != want {
			t.Errorf("Line(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestMessageIndentsItsLaterLines(t *testing.T) {
	if got, want := Message("one\ntwo\x1b"), "one\n  two\\x1b"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
