package sys

import (
	"math"
	"testing"
)

func TestAFileSystemLargerThanAnIntHasRoom(t *testing.T) {
	for _, blocks := range []uint64{math.MaxInt/4096 + 1, math.MaxInt/2048 + 1, math.MaxUint64} {
		if got := bytesIn(blocks, 4096); got < math.MaxInt/2 {
			t.Errorf("%d blocks hold %d bytes", blocks, got)
		}
	}
	if got := bytesIn(3, 4096); got != 3*4096 {
		t.Errorf("3 blocks hold %d bytes", got)
	}
}
