package syntax

import (
	"strings"
	"testing"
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
			entries, _ := Parse(name, data, func(top string) bool { return strings.HasPrefix(top, "m") })
			for _, e := range entries {
				if len(e.Path) == 0 || len(e.Path) > maxDepth || e.Line < 1 || e.Line > len(data) {
					t.Errorf("%s: bad entry %+v", name, e)
				}
			}
		}
	})
}
