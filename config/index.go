package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/mcapool/mcapool/internal/spelling"
)

// An index is a Config's keys, sorted out against one list of declared names.
// Its maps are keyed by folded names.
type index struct {
	declared       []string
	names          map[string]string
	groups, absent []string // components and registrars, with declared names and without

	keys      map[string][]key  // by each pool that they could belong to
	certain   map[string]string // the pools that some key names beyond doubt
	pools     map[string]string // those, and the likely ones
	inherited Mistakes          // of the default pool
}

func (c *Config) index(declared, absent []string) *index {
	if c.IsEmpty() {
		return new(index)
	}
	build, _ := c.indexes.LoadOrStore(fmt.Sprint(declared, absent), sync.OnceValue(func() *index { return c.newIndex(declared, absent) }))
	return build.(func() *index)()
}

func (c *Config) newIndex(declared, absent []string) *index {
	x := &index{
		declared: slices.Sorted(slices.Values(declared)), absent: slices.Clone(absent),
		names: map[string]string{}, keys: map[string][]key{}, certain: map[string]string{}, pools: map[string]string{},
	}
	for _, name := range declared {
		x.names[spelling.Fold(name)] = name
		if group, _, dotted := strings.Cut(name, "."); dotted && !slices.Contains(x.groups, spelling.Fold(group)) {
			x.groups = append(x.groups, spelling.Fold(group))
		}
	}
	var flat []key
	for _, k := range c.keys {
		switch {
		case k.scope == namedPool:
			x.certain[k.pool], x.keys[k.pool] = k.writtenPool, append(x.keys[k.pool], k)
		case k.empty || k.injected:
		case k.scope == defaultPool:
			x.inherited = append(x.inherited, x.judge(k, k.name, false)...)
		default:
			flat = append(flat, k)
			for pool := range cuts(k.name + "_") {
				x.keys[pool] = append(x.keys[pool], k)
			}
		}
	}
	x.findPools(c, flat)
	return x
}

// findPools adds the pools that only flat keys name.
func (x *index) findPools(c *Config, flat []key) {
	add := func(to map[string]string, pool string) {
		if to[pool] == "" && pool != "" && checkPoolName(pool) == nil {
			to[pool] = pool
		}
	}
	for _, k := range flat {
		// mpool_pools_my_frames = sm is a pool's bare name.
		first, _, _ := strings.Cut(strings.TrimPrefix(c.given(&k).Text, "^"), ",")
		bare := !strings.Contains(k.name, "_") || slices.Contains(x.groups, spelling.Fold(strings.TrimSpace(first)))
		// Any unknown key that ends in "size" reads as the size of some pool, which proves nothing.
		if all := x.readings(k); len(all) == 1 && all[0].name != size {
			add(x.certain, all[0].pool)
		} else if len(all) == 0 && bare {
			add(x.certain, k.name)
		}
	}
	settled := maps.Clone(x.certain)
	for _, k := range flat {
		likely := x.likely(k)
		for _, a := range likely {
			if add(x.pools, a.pool); len(likely) == 1 && a.name != size {
				add(settled, a.pool)
			}
		}
	}
	x.certain = settled
	maps.Copy(x.pools, x.certain)
	for pool := range x.pools {
		for shorter := range cuts(pool) {
			if x.pools[shorter] != "" && x.certain[pool] == "" {
				delete(x.pools, pool)
			}
		}
	}
}

// readings returns each way to cut a flat key into a pool and a declared name,
// the shortest pool first.
func (x *index) readings(k key) (all []address) {
	for pool, name := range cuts(k.name) {
		if x.names[name] != "" {
			all = append(all, address{namedPool, pool, x.names[name]})
		}
	}
	return all
}

// likely returns the readings whose pools are certain. If none is, a component's
// parameter wins: frames_sm_size is sm.size, not the size of a pool frames_sm.
func (x *index) likely(k key) []address {
	all := x.readings(k)
	if known := slices.DeleteFunc(slices.Clone(all), func(a address) bool { return x.certain[a.pool] == "" }); len(known) > 0 {
		return known
	}
	if len(all) > 0 && strings.Contains(all[0].name, ".") {
		return all[:1]
	}
	return all
}

// nameIn returns the name that one of x.keys[pool] has in that pool, or "" if the
// key is another pool's.
func (x *index) nameIn(k key, pool string) string {
	if k.scope == namedPool {
		return k.name
	}
	if k.name == pool {
		return components
	}
	name := k.name[len(pool)+1:]
	for other, rest := range cuts(k.name + "_") {
		if x.names[name] == "" && x.certain[other] != "" && (len(other) > len(pool) || x.names[strings.TrimSuffix(rest, "_")] != "") {
			return ""
		}
	}
	return name
}
