package peer

import (
	"sync"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/internal/testenv"
)

func TestThePoolMayGrowWhileItsUnitsAreRanked(t *testing.T) {
	const first, added = 1 << 18, 64
	id := format.Identity{ID: 1, Size: first * format.UnitSize, MaxSize: (first + added) * format.UnitSize}
	meta, err := sys.MapSparse(id.MetadataSize())
	testenv.Must(t, err)
	defer func() { testenv.Must(t, sys.Unmap(meta)) }()
	id.Write(meta)
	r := format.NewMeta(meta, id)

	var grower sync.WaitGroup
	defer grower.Wait()
	grower.Go(func() {
		for u := first; u < first+added; u++ {
			r.Grow((u+1)*format.UnitSize, true)
			s, _, _ := r.Claim(0, u, 1)
			s.SetState(format.UnitBusy, 0, format.ClassOf(format.UnitSize), 1)
			s.OpenBlocks(0)
			s.Publish()
			time.Sleep(100 * time.Microsecond)
		}
	})
	for units := first; units < first+added; {
		before := units
		if units = len(rankUnits(r, nil, false)); units < before {
			t.Fatalf("%d units were ranked after %d", units, before)
		}
	}
}
