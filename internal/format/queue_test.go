package format

import (
	"reflect"
	"slices"
	"testing"
	"unsafe"
)

// wantLayout compares the offset of each field that is not padding, and then the structure's size.
func wantLayout[T any](t *testing.T, want ...uintptr) {
	t.Helper()
	structure := reflect.TypeFor[T]()
	var got []uintptr
	for _, f := range reflect.VisibleFields(structure) {
		if len(f.Index) > 1 { // its offset is within the embedded structure
			f.Offset += structure.Field(f.Index[0]).Offset
		}
		if f.Name != "_" && !f.Anonymous {
			got = append(got, f.Offset)
		}
	}
	if got = append(got, structure.Size()); !slices.Equal(got, want) {
		t.Errorf("%v is laid out as %d, but stored as %d", structure, got, want)
	}
}

func TestTheQueuesKeepTheirStoredLayout(t *testing.T) {
	wantLayout[QueueArea](t, 0, 8, 16, 24, 64, 128, 192, 4096, 36864, 69632, 724992, 1511424, 337_055_744)
	wantLayout[Queue](t, 0, 8, 16, 24, 32, 40, 48, 64, 72, 128, 384, 640)
	wantLayout[Endpoint](t, 0, 8, 16, 24, 32, 40, 64, 72, 128, 136, 144, 152, 160, 192)
	wantLayout[Message](t, 0, 8, 16, 24, 32, 40, 48, 56, 64)
	got := []int{QueueAreaSize, QueueAreaFixed, QueuesFlagAt, int(unsafe.Offsetof(Slot{}.QueueWake)) / 8, int(unsafe.Offsetof(Record{}.Messages)) / 8, ScratchOf(0)}
	if want := []int{337_055_744, 69_632, 304, 12, 4, 1 << 20}; !slices.Equal(got, want) {
		t.Errorf("the figures are %d, want %d", got, want)
	}
}

func TestTheQueuesWordsKeepTheirStoredBits(t *testing.T) {
	for i, word := range [][2]uint64{
		{uint64(Unused.Then(Claimed, 0).Then(Departed, 511)), 1<<32 | 2<<12 | 511<<3 | 4},
		{uint64(CellFree.Next(Released)), 1<<25 | 9},
		{uint64(Waiting.TakenBy(1 << 20)), 1<<24 | 4},
		{uint64(CountWord(0).Then(3, 6)), 1<<43 | 7<<22 | 3},
		{uint64(BlockQueued), 1<<3 | 3},
		{ChunkOwner(2, 5), 5<<16 | 3},
	} {
		if word[0] != word[1] {
			t.Errorf("word %d is %#x, want %#x", i, word[0], word[1])
		}
	}
}
