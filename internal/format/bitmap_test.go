package format

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestABitmapAgreesWithASliceOfBools(t *testing.T) {
	const size = 4096
	random := rand.New(rand.NewPCG(1, 0))
	b, model := make(Bitmap, size/64), make([]bool, size)
	for range 3000 {
		from := random.IntN(size)
		to := from + random.IntN(size-from+1)
		for want, next := range map[bool]func(int, int) int{true: b.NextSet, false: b.NextClear} {
			if got, i := next(from, to), slices.Index(append(slices.Clone(model[from:to]), want), want); got != from+i {
				t.Fatalf("the next %v in [%d, %d) is %d, want %d", want, from, to, got, from+i)
			}
		}
		set := random.IntN(2) == 0
		if set {
			to = min(to, from+100)
			b.SetRange(from, to)
		} else {
			b.ClearRange(from, to)
		}
		copy(model[from:to], slices.Repeat([]bool{set}, to-from))
	}
}
