// Package config reads the parameters of pools from files, the environment and
// the program, and remembers where each value came from.
//
// A parameter has a nested name and a flat one: mpool.sm.size in YAML, TOML or
// JSON is mpool_sm_size in an MCA file and MPOOL_SM_SIZE in the environment. For
// a named pool they are pools.frames.sm.size and mpool_pools_frames_sm_size.
// Names of pools and parameters may contain "_", so a flat name is never split:
// it is compared with the flat form of each declared name.
//
// [Load] only parses. Keys and values are judged when a pool is opened, so that
// programs with different components can share a file. Every error matches
// mpool.ErrInvalid.
package config

import (
	"cmp"
	"slices"

	"github.com/mcapool/mcapool/internal/keys"
)

// A Config is what [Load] read. It never changes, and is safe from any
// goroutine. A nil *Config is an empty one.
type Config keys.Set

// Load reads the sources and reports all their mistakes together. Whatever
// their order, [Set] wins over [Flags], then come [Env], the file that
// MPOOL_CONFIG names, and [File] and [Koanf]. Among equals the later one wins.
// [OpenMPI] says where its places rank.
func Load(sources ...Source) (*Config, error) {
	var layers []layer
	for _, s := range sources {
		layers = append(layers, s.layers...)
	}
	slices.SortStableFunc(layers, func(a, b layer) int { return cmp.Compare(a.rank, b.rank) })

	var set keys.Set
	var found keys.Mistakes
	for _, l := range layers {
		set.Push(l.read(&found), &found)
	}
	if err := found.Err(); err != nil {
		return nil, err
	}
	return (*Config)(&set), nil
}
