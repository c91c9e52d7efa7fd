package config_test

import (
	"fmt"
	"os"
	"regexp"
	"testing"

	"github.com/mcapool/mcapool/config"
)

func TestTheManualsFilesAllSayTheSame(t *testing.T) {
	page, err := os.ReadFile("../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	blocks := regexp.MustCompile("(?s)```(yaml|toml|json|ini)\r?\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	if len(blocks) != 4 {
		t.Fatalf("the page has %d files, want one in each format", len(blocks))
	}
	for _, block := range blocks {
		cfg := load(t, config.File(write(t, "pools."+block[1], block[2])))
		frames := resolve(t, cfg, "frames")
		got := fmt.Sprintln(poolsOf(cfg), resolve(t, cfg, "").List("components"),
			frames.List("components"), frames.String("sm.name"), frames.Size("sm.size"))
		if want := "[frames] [anon] [sm] frames 1073741824\n"; got != want {
			t.Errorf("%s: got %s, want %s", block[1], got, want)
		}
	}
}
