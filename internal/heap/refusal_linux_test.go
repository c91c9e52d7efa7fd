package heap

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/pins"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// alone is the slot locks of a segment that no other peer joins.
type alone struct{}

func (alone) IsLocked(int) (bool, error) { return false, nil }
func (alone) TryLock(int) (bool, error)  { return true, nil }
func (alone) Unlock(int) error           { return nil }

// onlyPeer returns a shared heap whose mappings the test can tamper with.
func onlyPeer(t *testing.T, size int) *Heap {
	t.Helper()
	metaSize, _ := MetadataSize(size)
	meta := must(sys.MapSparse(metaSize))
	h := must(Join(&Segment{
		Memory: must(pages{true}.Map(size)), Identity: Identity{ID: 1, Size: size}, Meta: meta, Locks: alone{},
		CommitMeta: func(int, int) error { return nil },
		Unlinked:   func() bool { return false },
		Vigil:      func(*uint32) func() { return func() {} },
	}, "sm.size", pins.NewTable(nil, pins.Limits{})))
	t.Cleanup(func() { ok(t, errors.Join(h.pins.Close(ErrClosed), Close(h), sys.Unmap(meta))) })
	return h
}

func TestBlocksInTransitAreCountedOnlyWhenARefusalIsRead(t *testing.T) {
	h := onlyPeer(t, UnitSize)
	for range UnitSize / 64 {
		must(h.Transfer(must(h.Alloc(64, 0))))
	}
	_, _ = h.Alloc(64, 0) // this one sweeps

	r := h.shared()
	entries := r.meta[r.layout.tables[smallTable]:r.layout.size]
	ok(t, unix.Mprotect(entries, unix.PROT_NONE)) // a walk would fault
	_, err := h.Alloc(64, 0)
	ok(t, unix.Mprotect(entries, unix.PROT_READ|unix.PROT_WRITE))
	if !errors.Is(err, mpool.ErrNoMemory) || !strings.Contains(err.Error(), "in transit: 1024 buffers") {
		t.Errorf("got %v", err)
	}
}

func TestARefusalForWantOfPagesNamesTheBlocksInTransitToo(t *testing.T) {
	h := onlyPeer(t, 2*UnitSize)
	must(h.Transfer(must(h.Alloc(UnitSize, 0))))
	h.shared().Backing = noPages{h.shared().Backing}
	_, err := h.Alloc(UnitSize, 0)
	if !errors.Is(err, mpool.ErrNoMemory) || !strings.HasPrefix(err.Error(), mpool.ErrNoMemory.Error()+"; in transit: 1 buffer of") {
		t.Errorf("got %v", err)
	}
}
