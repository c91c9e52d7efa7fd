package config_test

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/mcapool/mcapool/config"
)

// Each sample says the same, with sm.size on line 4.
var samples = map[string]string{
	"p.yaml": "mpool:\n  components: [sm, anon] # café\n  sm:\n    size: 1.5G\n    mode: 0640\n",
	"p.toml": "[mpool]\ncomponents = ['sm', 'anon'] # café\n[mpool.sm]\nsize = \"1.5G\"\nmode = 0o640\n",
	"p.json": "{\"mpool\": { // café\n  \"components\": [\"sm\", \"anon\",],\n  \"sm\": {\n    \"size\": \"1.5G\",\n    \"mode\": 640}}}\n",
	"p.conf": "# café\nbtl = self\nmpool = sm, anon # both\nmpool_sm_size = \"1.5G\" # big\nmpool_sm_mode=0640\n",
}

func inUTF16(order binary.AppendByteOrder, s string) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		b = order.AppendUint16(b, unit)
	}
	return string(b)
}

func TestFilesAsSavedReadLikeCleanOnes(t *testing.T) {
	for variant, save := range map[string]func(string) string{
		"clean":    func(s string) string { return s },
		"BOM":      func(s string) string { return "\ufeff" + s },
		"CRLF":     strings.NewReplacer("\n", "\r\n").Replace,
		"CR":       strings.NewReplacer("\n", "\r").Replace,
		"tabs":     strings.NewReplacer("  ", "\t").Replace,
		"Latin-1":  strings.NewReplacer("é", "\xe9").Replace,
		"case":     strings.NewReplacer("mpool", "MPool", "size", "SIZE").Replace,
		"UTF-16LE": func(s string) string { return inUTF16(binary.LittleEndian, "\ufeff"+s) },
		"UTF-16BE": func(s string) string { return inUTF16(binary.BigEndian, "\ufeff"+s) },
	} {
		for name, text := range samples {
			t.Run(variant+"/"+name, func(t *testing.T) {
				for _, name := range []string{name, name + ".txt"} {
					path := write(t, name, save(text))
					v := resolve(t, load(t, config.File(path)), "")
					got := fmt.Sprint(v.List("components"), v.Size("sm.size"), v.FileMode("sm.mode"), v.Origin("sm.size"))
					if want := "[sm anon] 1610612736 -rw-r----- " + path + ":4"; got != want {
						t.Errorf("got %s, want %s", got, want)
					}
				}
			})
		}
	}
}

func TestEmptyFilesAndTablesSetNothing(t *testing.T) {
	for name := range samples {
		comment := "\n# nothing\n"
		if name == "p.json" {
			comment = "\n// nothing\n"
		}
		resolve(t, load(t, config.File(write(t, name, "")), config.File(write(t, name, comment))), "")
	}
	cfg := load(t, config.File(write(t, "p.yaml", "mpool:\n  sm:\n    size:\npools:\n  frames:\n")))
	if resolve(t, cfg, "frames").IsSet("sm.size") || len(poolsOf(cfg)) != 1 {
		t.Errorf("an empty value was set, or the pools %q are not just frames", poolsOf(cfg))
	}
}

func TestYAMLMergesYieldToOwnKeys(t *testing.T) {
	v := resolve(t, load(t, config.File(write(t, "p.yaml",
		"base: &b {size: 1, persist: yes}\nmpool:\n  sm: {<<: *b, size: 2}"))), "")
	if v.Size("sm.size") != 2 || !v.Bool("sm.persist") {
		t.Errorf("got %v", v.Settings())
	}
}

func TestBrokenAndOversizedFilesNameTheCause(t *testing.T) {
	var laughs strings.Builder
	laughs.WriteString("a0: &a0 {x: 1}\n")
	for i := range 12 {
		fmt.Fprintf(&laughs, "a%d: &a%[1]d {a: *a%d, b: *a%[2]d, c: *a%[2]d, d: *a%[2]d, e: *a%[2]d}\n", i+1, i)
	}
	for _, c := range []struct{ name, text, want string }{
		{"p.yaml", "a: 1\nmpool: b: c\n", "p.yaml:2: not valid YAML"},
		{"p.yaml", "mpool:\n  sm:\n\tsize: 1\n", "p.yaml:3: not valid YAML: found indentation style that differs from earlier lines (the file is indented with both"},
		{"p.yaml", "mpool: @", "p.yaml:1: not valid YAML"},
		{"p.yaml", "a: 1\nmpool: *b", "p.yaml:2: not valid YAML"},
		{"p.yaml", "a: 1\nmpool: \x01", "p.yaml:2: not valid YAML"},
		{"p.yaml", "```yaml\nmpool: sm\n```", "Markdown"},
		{"p.yaml", "mpool = sm\n", "p.yaml:1: "},
		{"p.yaml", "pools: [frames]\n", "p.yaml:1: pools holds"},
		{"p.yaml", "mpool: {sm.name: caf\xe9}", "not UTF-8"},
		{"p.yaml", laughs.String() + "mpool: *a12\n", "alias"},
		{"p.yaml", "mpool: &a {x: *a}", "nested more than 16"},
		{"p.yaml", "mpool: &a {<<: *a}", "merged more than 16"},
		{"p.toml", "[mpool]\nsm.size = 64M\n", "p.toml:2: not valid TOML"},
		{"p.toml", "\n[[pools.a]]\n", "p.toml:2: "},
		{"p.toml", "a = " + strings.Repeat("[", 500_000), "nested"},
		{"p.json", "{\n\"mpool\": sm}", "p.json:2: not valid JSON"},
		{"p.json", `{"mpool": [{}]}`, "plain values"},
		{"p.json", "{\"mpool\": \"a\",\n\"mpool\": \"b\"}", "p.json:2: "},
		{"p.conf", strings.Repeat("#", 1<<20+1), "at most 1 MiB"},
		{"p.conf", "\x7fELF\x00\x00", "not text"},
	} {
		_, err := config.Load(config.File(write(t, c.name, c.text)))
		wantInvalid(t, err, c.want)
	}
}
