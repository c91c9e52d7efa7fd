package clock

import (
	"math/rand/v2"
	"sync"
	"testing"
	"time"
)

func TestTheTimeIsNeverAheadNorFarBehind(t *testing.T) {
	const lag = 2 // one period, and the rounding down
	var readers sync.WaitGroup
	for seed := range uint64(4) {
		readers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 20 {
				time.Sleep(time.Duration(random.IntN(8000)) * time.Microsecond)
				for range 2000 {
					before, got, after := time.Now().UnixMilli(), UnixMilli(), time.Now().UnixMilli()
					if got < before-lag || got > after {
						t.Errorf("got %d between %d and %d", got, before, after)
						return
					}
				}
			}
		})
	}
	readers.Wait()
}
