package syntax

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v4"
)

func FuzzEveryEntryHasAKeyAndALine(f *testing.F) {
	for _, seed := range []string{
		"a: &a {b: [1, 2]}\nmpool:\n\t<<: *a\n",
		"[mpool]\nsm = {size = 1, list = ['a']}\n",
		`{"mpool": {"a": [1,], /* c */ "b": null}}`,
		"mpool_a = 'b' # c\r\n",
		"\xff\xfea\x00=\x001\x00",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, name := range []string{"f.yaml", "f.toml", "f.json", "f"} {
			entries, faults := Parse(name, data, func(top string) bool { return strings.HasPrefix(top, "m") })
			for _, e := range entries {
				if len(e.Path) == 0 || len(e.Path) > maxDepth || e.Line < 1 || e.Line > len(data) {
					t.Errorf("%s: bad entry %+v", name, e)
				}
			}
			for _, fault := range faults {
				if fault.Message == "" || fault.Line < 0 || fault.Line > len(data) {
					t.Errorf("%s: bad fault %+v", name, fault)
				}
			}
		}
	})
}

func FuzzStringsReadAsEachFormatsDecoderReadsThem(f *testing.F) {
	for _, seed := range []string{
		"a: &a {b: x, c: z}\nmpool:\n  <<: *a\n  b: \"y\\t\"\n  d: >\n    e\n",
		"[mpool]\nsm = {name = \"a\\u0041\"}\nb.c = '''\nd'''\n",
		`{"mpool": {"a": "// \" ,]", "b": {"c": "#"}}}`,
	} {
		f.Add(seed)
	}
	decoders := map[string]func([]byte, any) error{"f.yaml": yaml.Unmarshal, "f.toml": toml.Unmarshal, "f.json": json.Unmarshal}
	f.Fuzz(func(t *testing.T, text string) {
		if newReader([]byte(text), nil).text != text {
			return
		}
		for name, unmarshal := range decoders {
			var decoded map[string]any
			if unmarshal([]byte(text), &decoded) != nil {
				continue
			}
			entries, faults := Parse(name, []byte(text), func(top string) bool { return top == "mpool" })
			if faults == nil {
				wantStrings(t, name, entries, "mpool", decoded["mpool"])
			}
		}
	})
}

// wantStrings leaves out keys that are folded or split, and quotes that are removed.
func wantStrings(t *testing.T, name string, entries []Entry, key string, value any) {
	t.Helper()
	switch value := value.(type) {
	case map[string]any:
		for word := range value {
			if strings.Trim(word, "abcdefghijklmnopqrstuvwxyz") != "" {
				return
			}
		}
		for word, inner := range value {
			wantStrings(t, name, entries, key+"."+word, inner)
		}
	case string:
		bare := func(s string) string { return Unquote(Unquote(s)) }
		if !slices.ContainsFunc(entries, func(e Entry) bool { return e.Key() == key && bare(e.Text) == bare(value) }) {
			t.Errorf("%s: %s is %q to the decoder, but the entries are %+v", name, key, value, entries)
		}
	}
}
