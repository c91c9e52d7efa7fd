package configuration

import (
	"fmt"
	"testing"

	"github.com/spf13/cobra"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/config/pflags"
)

func TestOnlyFlagsThatWereGivenCount(t *testing.T) {
	t.Setenv("MPOOL_SM_SIZE", "2")
	root := &cobra.Command{Use: "app"}
	root.AddCommand(&cobra.Command{Use: "serve", Run: func(*cobra.Command, []string) {}})
	set := root.PersistentFlags()
	set.Int("mpool-sm-size", 1, "")
	set.StringSlice("pools.frames.components", nil, "")
	set.Int("pools", 0, "")
	set.String("mpool-config", "", "")
	root.SetArgs([]string{"serve", "--pools.frames.components=sm", "--pools.frames.components=anon", "--pools=3", "--mpool-config=x"})
	if err := root.Execute(); err != nil {
		t.Fatal(err)
	}
	params := []config.Param{{Name: "sm.size", Type: config.Size}, {Name: "components", Type: config.List}}
	cfg, err := config.Load(pflags.Source(set), pflags.Source(nil), config.Env())
	if err != nil {
		t.Fatal(err)
	}
	v, err := cfg.Resolve("frames", params...)
	_, unknown := cfg.Check("frames", []string{"sm.size", "components"})
	got := fmt.Sprint(v.Size("sm.size"), v.List("components"), v.Origin("components"), err, unknown)
	if want := "2 [sm anon] flag --pools.frames.components <nil> <nil>"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
