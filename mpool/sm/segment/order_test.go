package segment

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestEveryOrderOfAJobElectsTheSameCreator(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	isLocal := func(rank int) bool { return rank%3 == 2 }
	for size := range 40 {
		ranks := random.Perm(size)
		var want []int
		for rank := 2; rank < size; rank += 3 {
			want = append(want, rank)
		}
		want = append(want, slices.DeleteFunc(slices.Clone(ranks), isLocal)...)
		if local := LocalFirst(ranks, isLocal, cmp.Compare); local != size/3 || !slices.Equal(ranks, want) {
			t.Fatalf("got %v with %d local, want %v", ranks, local, want)
		}
	}
}
