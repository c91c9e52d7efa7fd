package format

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unsafe"
)

// fieldsOf returns the offset and bytes of each field that is not padding, as the manual writes them.
func fieldsOf(t reflect.Type) (rows []string) {
	for _, f := range reflect.VisibleFields(t) {
		if len(f.Index) > 1 { // its offset is within the embedded structure
			f.Offset += t.Field(f.Index[0]).Offset
		}
		switch {
		case f.Name == "_" || f.Anonymous:
		case f.Type.Kind() == reflect.Array && f.Type.Size() > 256:
			rows = append(rows, fmt.Sprintf("| %d | %d × %d |", f.Offset, f.Type.Len(), f.Type.Elem().Size()))
		default:
			rows = append(rows, fmt.Sprintf("| %d | %d |", f.Offset, f.Type.Size()))
		}
	}
	return rows
}

func manual(t *testing.T) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/format.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

// wantDocumented compares each structure with the manual's table that has its heading.
func wantDocumented(t *testing.T, structures map[string]reflect.Type) {
	t.Helper()
	for heading, structure := range structures {
		_, table, _ := strings.Cut(manual(t), "| Field of "+heading+" |")
		table, _, _ = strings.Cut(table, "\n\n")
		if got, want := fieldsOf(structure), regexp.MustCompile(`(?m)^\| \d+ \|[^|]+\|`).FindAllString(table, -1); !slices.Equal(got, want) {
			t.Errorf("the fields of %s are\n%q, but the manual has\n%q", heading, got, want)
		}
	}
}

func TestTheQueuesAreLaidOutAsTheManualSays(t *testing.T) {
	wantDocumented(t, map[string]reflect.Type{
		"the area": reflect.TypeFor[QueueArea](), "a queue": reflect.TypeFor[Queue](),
		"an endpoint": reflect.TypeFor[Endpoint](), "a cell": reflect.TypeFor[Message](),
	})
	got := []int{QueueAreaSize, QueueAreaFixed, QueuesFlagAt, int(unsafe.Offsetof(Slot{}.QueueWake)) / 8, int(unsafe.Offsetof(Record{}.Messages)) / 8, ScratchOf(0)}
	if want := []int{337_055_744, 69_632, 304, 12, 4, 1 << 20}; !slices.Equal(got, want) {
		t.Errorf("the figures are %d, want %d", got, want)
	}
}

func TestTheQueuesWordsHaveTheirDocumentedBits(t *testing.T) {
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
