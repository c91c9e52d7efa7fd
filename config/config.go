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
// programs with different components can share a file. Every error wraps a
// [Mistakes], and matches mpool.ErrInvalid.
package config

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/knadh/koanf/v2"

	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/internal/spelling"
)

// A Config is what [Load] read. It never changes, and is safe from any
// goroutine. A nil *Config is an empty one.
type Config struct {
	values  *koanf.Koanf   // by path: the text
	origins map[string]key // by path: the key that gave the value
	keys    []key          // of every source, the weakest first
	skipped []Key
	indexes *sync.Map // so that the keys are sorted out once, not for each pool
}

// Load reads the sources and reports all their mistakes together. Whatever
// their order, [Set] wins over [Flags], then come [Env], the file that
// MPOOL_CONFIG names, and [File] and [Koanf]. Among equals the later one wins.
// [OpenMPI] says where its places rank.
func Load(sources ...Source) (*Config, error) { return new(Config).With(sources...) }

// With is [Load] for sources that all win over c, which it leaves as it is.
func (c *Config) With(sources ...Source) (*Config, error) {
	var layers []layer
	for _, s := range sources {
		layers = append(layers, s.layers...)
	}
	slices.SortStableFunc(layers, func(a, b layer) int { return cmp.Compare(a.rank, b.rank) })

	next := &Config{values: koanf.New("."), origins: map[string]key{}, skipped: c.Skipped(), indexes: new(sync.Map)}
	if !c.IsEmpty() {
		next.values, next.origins, next.keys = c.values.Copy(), maps.Clone(c.origins), slices.Clone(c.keys)
	}
	var found Mistakes
	for _, l := range layers {
		var r reader
		l.read(&r)
		r.findConflicts()
		if err := next.merge(r.entries); err != nil {
			return nil, err
		}
		found, next.skipped = append(found, r.found...), append(next.skipped, r.skipped...)
	}
	if len(found) > 0 {
		return nil, found.Err()
	}
	return next, nil
}

// merge puts the entries of one source above the rest.
func (c *Config) merge(entries []entry) error {
	values, strength := provider{}, len(c.keys)
	for _, e := range entries {
		e.strength = strength
		c.keys = append(c.keys, e.key)
		if !e.empty {
			c.origins[e.path()], values[e.path()] = e.key, e.text
		}
	}
	return c.values.Load(values, nil)
}

type provider map[string]any

func (p provider) Read() (map[string]any, error) { return p, nil }
func (provider) ReadBytes() ([]byte, error)      { return nil, errors.ErrUnsupported }

// IsEmpty reports whether no source had a key of any pool.
func (c *Config) IsEmpty() bool { return c == nil || len(c.keys) == 0 }

// Skipped returns the top-level keys of files that were taken for the application's.
func (c *Config) Skipped() []Key { return slices.Clone(cmp.Or(c, new(Config)).skipped) }

// Resolve reads params for a pool, "" being the default one, and reports all
// bad values together. It ignores keys outside params.
// Beside the error come the values with each bad one at its default, for a
// caller that goes on to look for more mistakes.
func (c *Config) Resolve(pool string, params ...Param) (Values, error) {
	if err := checkPoolName(pool); err != nil {
		return Values{}, Mistakes{{Err: err}}.Err()
	}
	common := Param{Name: size, Type: Size}
	limit := c.lookup(pool, common)
	v, _ := param.Read(pool, func(Param) param.Given { return c.given(limit) }, common)
	limited := v.Size(size) > 0 && slices.ContainsFunc(params, func(p Param) bool { return p.Name == size })
	v, found := param.Read(pool, func(p Param) param.Given {
		k := c.lookup(pool, p)
		if limited && p.PoolSize && (k == nil || limit.outranks(k)) {
			k = limit
		}
		return c.given(k)
	}, params...)
	return v, found.Err()
}

// lookup returns the key that gives p its value in a pool, or nil.
func (c *Config) lookup(pool string, p Param) (best *key) {
	if c.IsEmpty() {
		return nil
	}
	pool, name := spelling.Fold(pool), spelling.Fold(p.Name)
	var addresses []address
	if pool == "" || !p.PerPool {
		addresses = append(addresses, address{defaultPool, "", name})
	}
	if pool != "" {
		addresses = append(addresses, address{namedPool, pool, name}, address{somePool, "", pool + "_" + name})
		if name == components {
			addresses = append(addresses, address{somePool, "", pool})
		}
	}
	for _, a := range addresses {
		if k, ok := c.origins[a.path()]; ok && (best == nil || k.outranks(best)) {
			best = &k
		}
	}
	return best
}

func (c *Config) given(k *key) param.Given {
	if k == nil {
		return param.Given{}
	}
	return param.Given{Key: k.written, Origin: k.origin, Text: c.values.String(k.path()), Array: k.array}
}
