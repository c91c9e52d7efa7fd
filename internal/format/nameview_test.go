package format

import (
	"slices"
	"testing"
)

func TestAWalkReadsAnEntryAgainIfTheLinkBeforeItChanges(t *testing.T) {
	size, _ := NameAreaSize(UnitSize)
	a := NewNameArea(make([]byte, size), UnitSize)
	a.EntriesUsed.Store(3)
	link := &a.Bucket[0]
	for i := range a.Entries() {
		link.Store(link.Load().To(FirstEntry + i))
		a.Entry[i].Key.Store(uint64(2*i + 1))
		link = &a.Entry[i].Link
	}
	link.Store(link.Load().To(0))

	var read []int
	disturbed := map[int]bool{}
	err := a.walk(func(i int, c Cursor) bool {
		if !disturbed[i] {
			disturbed[i] = true
			c.Anchor.Store(c.Seen.To(c.Node))
		}
		if c.Valid() {
			read = append(read, i)
		}
		return true
	})
	if err != nil || !slices.Equal(slices.Compact(read), []int{0, 1, 2}) {
		t.Errorf("the walk read the entries %v (error: %v), want 0, 1 and 2", read, err)
	}
}
