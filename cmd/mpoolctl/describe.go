package main

import (
	"iter"
	"slices"
	"sync"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/registry"
)

// describedAtOnce bounds the processes of one plugin, since each pool starts its own.
const describedAtOnce = 32

// describeAll yields the description of each pool, in order. They are made side
// by side, so that the waits for a plugin that does not answer overlap.
func describeAll(cfg *config.Config, pools []string) iter.Seq2[registry.Description, error] {
	return func(yield func(registry.Description, error) bool) {
		for batch := range slices.Chunk(pools, describedAtOnce) {
			described, errs := make([]registry.Description, len(batch)), make([]error, len(batch))
			var describing sync.WaitGroup
			for i, pool := range batch {
				describing.Go(func() { described[i], errs[i] = registry.Describe(cfg, pool) })
			}
			describing.Wait()
			for i, d := range described {
				if !yield(d, errs[i]) {
					return
				}
			}
		}
	}
}

func namesOf(d registry.Description) (names []string) {
	for _, s := range d.Values.Settings() {
		names = append(names, s.Name)
	}
	return names
}

// linkedNames returns the names of this program's parameters, and starts no plugin.
var linkedNames = sync.OnceValue(func() []string {
	d, _ := registry.Describe(nil, "") // an empty configuration has no mistakes
	return namesOf(d)
})
