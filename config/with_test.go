package config_test

import (
	"os"
	"testing"

	"github.com/mcapool/mcapool/config"
)

func TestWithKeepsPrecedenceAndReadsNothingAgain(t *testing.T) {
	path := write(t, "first.conf", "mpool_sm_name = first\nmpool = anon\n")
	before := load(t, config.File(path), config.Set("mpool_sm_size", "1"))
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	after, err := before.With(config.File(write(t, "second.conf", "mpool_sm_name = second\nmpool_sm_size = 2\n")))
	if err != nil {
		t.Fatal(err)
	}
	if v := resolve(t, after, ""); v.String("sm.name") != "second" || v.Size("sm.size") != 1 || !v.IsSet("components") {
		t.Errorf("got %v", v.Settings())
	}
	if name := resolve(t, before, "").String("sm.name"); name != "first" {
		t.Errorf("the original's sm.name became %q", name)
	}
}
