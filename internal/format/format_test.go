package format

import (
	"testing"
	"unsafe"
)

func TestTheFormatHasItsDocumentedSizes(t *testing.T) {
	var h header
	got := []uintptr{
		unsafe.Offsetof(h.phase), unsafe.Offsetof(h.WakeWord), unsafe.Offsetof(h.Releases), unsafe.Offsetof(h.SlotsUsed),
		unsafe.Offsetof(h.Offers), unsafe.Offsetof(h.Slots), unsafe.Offsetof(h.Info), unsafe.Sizeof(h), unsafe.Sizeof(Entry{}), unsafe.Sizeof(Record{}),
		unsafe.Offsetof(Slot{}.UID), unsafe.Offsetof(Slot{}.Waiters), unsafe.Offsetof(Slot{}.WaitsUntil), unsafe.Offsetof(PeerInfo{}.Waits),
	}
	for i, want := range []uintptr{64, 128, 192, 256, 320, 4096, 69632, 135168, 16, 128, 48, 104, 120, 64} {
		if got[i] != want {
			t.Errorf("figure %d is %d, want %d", i, got[i], want)
		}
	}
}

func TestAClassHoldsItsSizesAndWastesAtMostAnEighth(t *testing.T) {
	previous := 0
	for c := Class(1); c < ExactClass; c++ {
		if ClassOf(previous+1) != c || ClassOf(c.Size()) != c {
			t.Fatalf("class %d should hold %d to %d", c, previous+1, c.Size())
		}
		if previous >= 512 && c.Size()-previous > previous/8 {
			t.Errorf("class %d of %d follows one of %d", c, c.Size(), previous)
		}
		if !c.Whole() && classes[c].units > 15 || classes[c].table != largeTable && classes[c].units != 1 {
			t.Errorf("class %d has spans of %d units", c, classes[c].units)
		}
		previous = c.Size()
	}
	if previous != MaxClassSize {
		t.Errorf("the last class has %d bytes", previous)
	}
}

func TestEachBlockOfASpanHasAnEntryOfItsOwnWithinTheSpan(t *testing.T) {
	id := Identity{Size: MaxClassSize + UnitSize}
	r := NewMeta(make([]byte, id.MetadataSize()), id)
	for c := Class(1); c < ExactClass; c++ {
		s := Span{r, 1, UnitWord(0).Then(unitOpen, 0, c, int(classes[c].units))}
		x := r.indexes[c]
		next := uintptr(x.table) + uintptr(x.perUnit)
		end := next + uintptr(s.Units())*uintptr(x.perUnit)
		for offset, e := range s.Blocks() {
			if at := uintptr(unsafe.Pointer(e)); at < next || at >= end {
				t.Fatalf("class %d: the entry for offset %d is out of place", c, offset)
			}
			next = uintptr(unsafe.Pointer(e)) + unsafe.Sizeof(*e)
		}
	}
}
