package proc_test

import (
	"testing"

	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/sys"
)

func TestGoMemoryIsToldFromMappedMemory(t *testing.T) {
	var onStack [64]byte
	if !proc.OnGoHeap(make([]byte, 1<<20)[4096:]) || !proc.OnGoHeap(onStack[:]) {
		t.Error("the runtime's memory was not recognised")
	}
	mapped, err := sys.MapPrivate(sys.PageSize, sys.PageSize)
	if err != nil {
		t.Fatal(err)
	}
	if proc.OnGoHeap(mapped) || proc.OnGoHeap(nil) {
		t.Error("other memory was taken for the runtime's")
	}
	if err := sys.Unmap(mapped); err != nil {
		t.Fatal(err)
	}
}
