package format

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unsafe"
)

func TestTheNamesAreLaidOutAsTheManualSays(t *testing.T) {
	wantDocumented(t, map[string]reflect.Type{
		"the names' header": reflect.TypeFor[nameHeader](), "a name entry": reflect.TypeFor[NameEntry](), "a record": reflect.TypeFor[Record](),
	})
	const size = 3 << 20
	l := nameLayoutOf(size)
	got := []int{NamesFlagAt, FirstEntry, TailGroup, MaxNames, NameLimit(UnitSize), NameLimit(MaxRegion), int(unsafe.Sizeof(NameArea{}.Tail[0]))}
	if want := []int{312, 1 << 20, 64, 917_504, 896, 917_504, 448}; !slices.Equal(got, want) {
		t.Errorf("the figures are %d, want %d", got, want)
	}
	want := nameLayout{entries: 2688, buckets: 4096, taken: 128, tailed: 512, bucket: 576, fixed: 584, entry: 36864, tail: 380928, size: 380928 + 2688*448}
	if l != want {
		t.Errorf("the sections are %+v, want %+v", l, want)
	}
	if got, want := LinkWord(0).Then(NodeRemoved, 511, FirstEntry+1), LinkWord(1<<32|(1<<20+1)<<11|511<<2|3); got != want {
		t.Errorf("a link is %#x, want %#x", got, want)
	}
}

func TestTheManualsExampleOfAKeyHolds(t *testing.T) {
	a := NameArea{nameHeader: new(nameHeader)}
	a.Seed.Store(1)
	if want := fmt.Sprintf("With the seed 1, the key of `weights/0` is `%#x`", a.Hash("weights/0")); !strings.Contains(manual(t), want) {
		t.Errorf("the manual lacks %q", want)
	}
}
