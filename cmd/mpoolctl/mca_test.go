package main

import (
	"slices"
	"strings"
	"testing"
)

func TestMCATakesTwoArgumentsOrOne(t *testing.T) {
	for in, want := range map[string]string{
		"demo --mca k v file":        "demo --mca k=v file",
		"demo --mca k=v file":        "demo --mca k=v file",
		"--mca k a=b --mca j -1":     "--mca k=a=b --mca j=-1",
		"demo --mca k":               "demo --mca k",
		"demo --mca k --config f":    "demo --mca k --config f",
		"demo --mca --config f":      "demo --mca --config f",
		"demo -- --mca is not-a-key": "demo -- --mca is not-a-key",
	} {
		if got := joinMCAPairs(strings.Fields(in)); !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%s: got %q, want %s", in, got, want)
		}
	}
}
