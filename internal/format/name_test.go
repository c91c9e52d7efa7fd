package format

import (
	"slices"
	"testing"
	"unsafe"
)

func TestTheNamesKeepTheirStoredLayout(t *testing.T) {
	wantLayout[nameHeader](t, 0, 8, 64, 128)
	wantLayout[NameEntry](t, 0, 8, 16, 24, 32, 40, 48, 56, 128)
	wantLayout[Record](t, 0, 8, 16, 24, 32, 40, 64, 128)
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

func TestANameKeepsItsStoredKey(t *testing.T) {
	a := NameArea{nameHeader: new(nameHeader)}
	a.Seed.Store(1)
	if key := a.Hash("weights/0"); key != 0x441985000cf106e3 {
		t.Errorf("the key is %#x", key)
	}
}
