package syntax

import (
	"fmt"
	"strings"
	"testing"
)

func ours(top string) bool { return top == "mpool" || strings.HasPrefix(top, "mpool_") }

func TestACharacterThatWouldBeMisreadIsNamed(t *testing.T) {
	for _, c := range []struct {
		name, text string
		line       int
		want       string
	}{
		{"f.yaml", "mpool:\n\u00a0\u00a0size: 1\n", 2, "U+00A0"},
		{"f.yaml", "mpool:\n\xa0\xa0size: 1\n", 2, "not UTF-8"},
		{"f.yaml", "mpool:\u00a0sm\n", 1, "U+00A0"},
		{"f.yaml", "a: 1\nmpool:\u00a0sm\nb: 1\n", 2, "U+00A0"},
		{"f.yaml", "mpool:\n  size:\u00a01\n", 1, "U+00A0"},
		{"f.yaml", "a: 1\nmp\u200bool: sm\n", 2, "U+200B"},
		{"f.yaml", "a: 1\n\ufeffmpool: sm\n", 2, "U+FEFF"},
		{"f.yaml", "mpool: sm\n\x1a", 2, "U+001A"},
		{"f.yaml", "“mpool”: sm\n", 1, "curly quotes"},
		{"f.yaml", "\ufeffa: 1\n# caf\xe9\nb: 1\n", 2, "not UTF-8"},
		{"f.toml", "a = 1\nmpool\u00a0= 'sm'\n", 2, "U+00A0"},
		{"f.toml", "mpool = “sm”\n", 1, "curly quotes"},
		{"f.toml", "[mpool]\nname = 'a\u200b'\n", 2, "U+200B"},
		{"f.json", "{\n\u00a0\"mpool\": 1}", 2, "U+00A0"},
		{"f.json", "{\"mpool\": [\"caf\xe9\"]}", 1, "not UTF-8"},
		{"f.json", "{\n# c\n}", 2, "a comment begins with //"},
		{"f.conf", "a = 1\n\ufeffmpool = sm\n", 2, "U+FEFF"},
		{"f.conf", "mpool_dir = /a\u00a0# c\n", 1, "U+00A0"},
		{"f.conf", "m\x00=\x001\x00", 0, "UTF-16 with a byte-order mark"},
		{"f.conf", "\xff\xfe\x00\x00m\x00\x00\x00", 0, "save it as UTF-8"},
	} {
		_, faults := Parse(c.name, []byte(c.text), ours)
		if len(faults) != 1 || faults[0].Line != c.line || !strings.Contains(faults[0].Message, c.want) {
			t.Errorf("%s %q: got %v, want %q on line %d", c.name, c.text, faults, c.want, c.line)
		}
	}
}

func TestOurLineInJoinedOpenMPIFilesIsNotPassedOver(t *testing.T) {
	_, faults := ParseOpenMPI([]byte("\ufeffa = 1\n\ufeffbtl = self\n\ufeffmpool = sm\n"), ours)
	if len(faults) != 1 || faults[0].Line != 3 || !strings.Contains(faults[0].Message, "U+FEFF") {
		t.Errorf("got %v", faults)
	}
}

func TestCommentsAndTheApplicationsValuesMayHoldAnything(t *testing.T) {
	for name, text := range map[string]string{
		"f.yaml":  "a: b\u00a0c # caf\xe9\u200b\nmpool: sm\n",
		"f.toml":  "a.'\u00a0' = '\u200b' # caf\xe9\nmpool = 'sm'\n",
		"f.conf":  "a = b\u00a0c # caf\xe9\nmpool = sm\n",
		"f.json":  "{\"a\": \"\u00a0 // /*\", // caf\xe9\n\"mpool\": \"sm\",}",
		"f.jsonc": "// a: b\n{\"mpool\": \"sm\"} // c",
		"f.JSONC": "/* a = [b] */\n{\"mpool\": \"sm\"}",
		"f":       "// a: b\n{\"mpool\": \"sm\"}",
		"f.txt":   "/* a:\n */ {\"mpool\": \"sm\"}",
	} {
		entries, faults := Parse(name, []byte(text), ours)
		if got := fmt.Sprint(entries, faults); got != "[{[mpool] sm false false 2}] []" {
			t.Errorf("%s: got %s", name, got)
		}
	}
}
