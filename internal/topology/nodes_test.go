package topology

import (
	"slices"
	"testing"
)

func TestNodeListsAreReadOrRefused(t *testing.T) {
	for list, want := range map[string][]int{
		"0": {0}, "0-2,5": {0, 1, 2, 5}, "3, 1 - 2,3": {1, 2, 3}, "1023": {1023},
		"": nil, "-1": nil, "2-1": nil, "0-": nil, "0,,1": nil, "1024": nil, "0-99999999999": nil, "one": nil,
	} {
		if got, err := ParseNodes(list); !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("ParseNodes(%q) = %v, %v, want %v", list, got, err, want)
		}
	}
}

func FuzzNodeListsSurviveFormatting(f *testing.F) {
	f.Add("0-2,5,7-8")
	f.Fuzz(func(t *testing.T, list string) {
		nodes, err := ParseNodes(list)
		if err != nil {
			return
		}
		if again, err := ParseNodes(FormatNodes(nodes)); err != nil || !slices.Equal(again, nodes) {
			t.Errorf("%v came back as %v, %v", nodes, again, err)
		}
	})
}
