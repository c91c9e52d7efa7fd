package components

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/sm"
)

func TestTheLargestFreeRunIsTheLargestBufferThatFits(t *testing.T) {
	const size = 4 << 20
	private := func(o base.Options) mpool.Mpool { return must(anon.Open(anon.Options{Size: size, Pool: o})) }
	for name, p := range map[string]mpool.Mpool{
		"anon":         private(base.Options{}),
		"debug":        private(base.Options{Debug: true}),
		"direct":       private(base.Options{Allocator: base.Direct}),
		"direct debug": private(base.Options{Allocator: base.Direct, Debug: true}),
		"many regions": private(base.Options{Registrar: base.Mlock()}),
		"sm":           must(sm.Open(sm.Options{Size: size, Backing: sm.Memfd})),
	} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			var held []mpool.Buffer
			for range 60 {
				if len(held) > 8 {
					i := random.IntN(len(held))
					testenv.Must(t, p.Free(held[i]))
					held = slices.Delete(held, i, i+1)
				}
				run := int(must(mpool.StatsOf(p)).LargestFreeRunBytes)
				if b, err := p.Alloc(run+1, 0); err == nil {
					t.Fatalf("the largest run is %d, but %d bytes fit", run, len(b.Bytes()))
				}
				b, err := p.Alloc(run, 0)
				testenv.Must(t, err)
				testenv.Must(t, p.Free(b))
				if b, err := p.Alloc(1+random.IntN(1<<random.IntN(20)), 0); err == nil {
					held = append(held, b)
				}
			}
			for _, b := range held {
				testenv.Must(t, p.Free(b))
			}
			if run := must(mpool.StatsOf(p)).LargestFreeRunBytes; run != size {
				t.Errorf("the emptied pool's largest run is %d", run)
			}
			testenv.Must(t, p.Finalize())
		})
	}
}
