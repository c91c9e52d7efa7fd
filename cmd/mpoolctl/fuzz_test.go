package main

import (
	"slices"
	"strings"
	"testing"
)

func FuzzJoiningMCAPairsLosesNoArgument(f *testing.F) {
	f.Add("demo --mca k v --mca j=w file -- --mca a b", "key", "a=b")
	f.Add("--mca --mca k", "k", "")
	f.Fuzz(func(t *testing.T, line, key, value string) {
		args := strings.Split(line, " ")
		joined := joinMCAPairs(slices.Clone(args))
		if strings.Join(joined, "=") != strings.Join(args, "=") || !slices.Equal(joinMCAPairs(joined), joined) {
			t.Errorf("%q became %q", args, joined)
		}
		if i := slices.Index(args, "--"); i >= 0 && !slices.Equal(joined[max(len(joined)-len(args[i:]), 0):], args[i:]) {
			t.Errorf("%q became %q, which differs after --", args, joined)
		}

		if key == "" || strings.Contains(key, "=") || strings.HasPrefix(key, "--") || strings.HasPrefix(value, "--") {
			return
		}
		var flag mcaFlag
		if err := flag.Set(joinMCAPairs([]string{"--mca", key, value})[1]); err != nil || !slices.Equal(flag, mcaFlag{{key, value}}) {
			t.Errorf("--mca %q %q gave %q, %v", key, value, flag, err)
		}
	})
}
