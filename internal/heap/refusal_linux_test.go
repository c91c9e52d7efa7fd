package heap

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/peer"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// alone is a segment that no other peer joins.
type alone struct {
	peer.Segment // nil: it has no queues and no names
	settings     peer.Settings
}

func (a alone) Settings() peer.Settings   { return a.settings }
func (a alone) Size() int                 { return a.settings.Size }
func (alone) IsLocked(int) (bool, error)  { return false, nil }
func (alone) TryLock(int) (bool, error)   { return true, nil }
func (alone) Unlock(int) error            { return nil }
func (alone) CommitMeta(int, int) error   { return nil }
func (alone) CheckRoom(int) error         { return nil }
func (alone) MetadataBytes() (int, error) { return 0, nil }
func (alone) Unlinked() bool              { return false }

// onlyPeer returns a shared heap whose mappings the test can tamper with.
func onlyPeer(t *testing.T, size int) *Shared {
	t.Helper()
	metaSize := format.Identity{Size: size}.MetadataSize()
	segment := alone{settings: peer.Settings{Identity: format.Identity{ID: 1, Size: size}, Meta: must(sys.MapSparse(metaSize))}}
	h := must(core.New(configOf(size, true), func(p *core.Pool) (*Shared, error) { return Join(p, segment) }))
	t.Cleanup(func() { ok(t, errors.Join(h.Finalize(), sys.Unmap(segment.settings.Meta))) })
	return h
}

func TestBlocksInTransitAreCountedOnlyWhenARefusalIsRead(t *testing.T) {
	h := onlyPeer(t, format.UnitSize)
	for range format.UnitSize / 64 {
		must(h.Transfer(must(h.Alloc(64, 0))))
	}
	_, _ = h.Alloc(64, 0) // this one sweeps

	r := h.allRegions()[0]
	entries := smallEntries(r)
	ok(t, unix.Mprotect(entries, unix.PROT_NONE)) // a walk would fault
	_, err := h.Alloc(64, 0)
	ok(t, unix.Mprotect(entries, unix.PROT_READ|unix.PROT_WRITE))
	if !errors.Is(err, mpool.ErrNoMemory) || !strings.Contains(err.Error(), "in transit: 1024 buffers") {
		t.Errorf("got %v", err)
	}
}

func TestARefusalForWantOfPagesNamesTheBlocksInTransitToo(t *testing.T) {
	h := onlyPeer(t, 2*format.UnitSize)
	must(h.Transfer(must(h.Alloc(format.UnitSize, 0))))
	denyPages(h.Heap)
	_, err := h.Alloc(format.UnitSize, 0)
	if !errors.Is(err, mpool.ErrNoMemory) || !strings.HasPrefix(err.Error(), mpool.ErrNoMemory.Error()+"; in transit: 1 buffer of") {
		t.Errorf("got %v", err)
	}
}
