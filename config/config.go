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
	"errors"
	"slices"

	"github.com/knadh/koanf/v2"

	"github.com/mcapool/mcapool/internal/spelling"
)

// A Config is what [Load] read. It never changes, and is safe from any
// goroutine. A nil *Config is an empty one.
type Config struct {
	layers  []layer      // each returns what it read the first time
	entries []entry      // from the lowest precedence to the highest
	winners *koanf.Koanf // each key's path, and the index of the entry that sets it
}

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

	c := &Config{winners: koanf.New(".")}
	var found mistakes
	for _, l := range layers {
		entries := l.read(&found)
		findConflicts(entries, &found)
		if err := c.winners.Load(provider{entries, len(c.entries)}, nil); err != nil {
			found = append(found, err)
		}
		c.entries = append(c.entries, entries...)
		c.layers = append(c.layers, layer{l.rank, func(*mistakes) []entry { return entries }})
	}
	if len(found) > 0 {
		return nil, found
	}
	return c, nil
}

// With returns what [Load] would have returned with sources as its last
// arguments. It does not read c's own sources again, and leaves c as it is.
func (c *Config) With(sources ...Source) (*Config, error) {
	if c == nil {
		return Load(sources...)
	}
	return Load(append([]Source{{c.layers}}, sources...)...)
}

// findConflicts reports keys that one source sets twice, in whichever spellings.
func findConflicts(entries []entry, found *mistakes) {
	seen := map[string]entry{}
	for _, e := range entries {
		if e.Empty {
			continue
		}
		first, again := seen[e.flat()]
		// pools.a.sm.size and pools.a_sm.size have only their flat form in common.
		distinct := first.scope == namedPool && e.scope == namedPool && first.path() != e.path()
		if again && !distinct && first.Text != e.Text {
			found.add(e.origin, "%s is %.80q here but %.80q at %v; keep one", e.Key(), e.Text, first.Text, first.origin)
		}
		seen[e.flat()] = e
	}
}

// provider hands koanf one layer. Its values are indexes, since koanf would
// copy an entry without its unexported fields.
type provider struct {
	entries []entry
	first   int
}

func (p provider) Read() (map[string]any, error) {
	paths := map[string]any{}
	for i, e := range p.entries {
		if !e.Empty {
			paths[e.path()] = p.first + i
		}
	}
	return paths, nil
}

func (provider) ReadBytes() ([]byte, error) { return nil, errors.ErrUnsupported }

// lookup finds the entry that gives p its value. Whatever is said of a named
// pool, in any source, wins over what is said of "mpool".
func (c *Config) lookup(pool string, p Param) (entry, bool) {
	name, pool := spelling.Fold(p.Name), spelling.Fold(pool)
	if pool != "" {
		keys := []key{{namedPool, pool, name}, {somePool, "", pool + "_" + name}}
		if name == components {
			keys = append(keys, key{somePool, "", pool})
		}
		if e, ok := c.strongest(keys...); ok || p.PerPool {
			return e, ok
		}
	}
	return c.strongest(key{defaultPool, "", name})
}

func (c *Config) strongest(keys ...key) (entry, bool) {
	if c == nil || c.winners == nil {
		return entry{}, false
	}
	best := -1
	for _, k := range keys {
		if i, ok := c.winners.Get(k.path()).(int); ok {
			best = max(best, i)
		}
	}
	if best < 0 {
		return entry{}, false
	}
	return c.entries[best], true
}

func (c *Config) all() []entry {
	if c == nil {
		return nil
	}
	return c.entries
}
