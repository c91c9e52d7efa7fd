package plugin

import (
	"errors"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/mpool"
)

func FuzzNoEntryOfSHA256LeavesItsPluginUnchecked(f *testing.F) {
	sum := strings.Repeat("aB", 32)
	for _, seed := range []string{"a:" + sum, " A : " + sum + ",b:" + sum, "b:" + sum, "c:" + sum, "a:", sum, ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		given := func(param.Param) param.Given { return param.Given{Text: text} }
		v, mistakes := param.Read("", given, param.Param{Name: "plugin.sha256", Type: param.List})
		if len(mistakes) > 0 {
			return
		}
		got, err := pinnedSum(v, "a", map[string]string{"a": "/a", "b": "/b"})
		if err != nil {
			if !errors.Is(err, mpool.ErrInvalid) && !errors.Is(err, mpool.ErrUnavailable) {
				t.Fatalf("got %v, want ErrInvalid or ErrUnavailable", err)
			}
			return
		}
		if parsed, err := parseSum(got); err != nil || got != "" && (len(parsed) != 32 || !strings.Contains(text, got)) {
			t.Errorf("%q pins a to %q (%v)", text, got, err)
		}
		if got == "" && len(v.List("plugin.sha256")) > 0 {
			t.Errorf("a runs unchecked under %q", text)
		}
	})
}
