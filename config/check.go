package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcapool/mcapool/internal/spelling"
)

// A Key is one that a source has, in lower case and with "_" between its words.
type Key struct {
	Name      string // relative to its pool
	Component string // the component or registrar that Name begins with, if it is known and the key has a value
	Origin    Origin
}

// Pools returns the sorted names of the named pools, given those of the declared
// parameters. A pool that only flat keys name is in lower case.
func (c *Config) Pools(declared []string) []string {
	return slices.Sorted(maps.Values(c.index(declared, nil).pools))
}

// Check returns a named pool's own keys, and reports those of all its keys that
// are misspelt or ambiguous. Keys that may belong to a component of some other
// program pass; absent names the components known to be such.
//
// A named pool that no key mentions is an error only if its name is nearly that
// of a configured one.
func (c *Config) Check(pool string, declared []string, absent ...string) (own []Key, err error) {
	x, folded := c.index(declared, absent), spelling.Fold(pool)
	found := slices.Clone(x.inherited)
	if pool == "" {
		return nil, found.Err()
	}
	for _, k := range x.keys[folded] {
		name := x.nameIn(k, folded)
		if name == "" {
			continue
		}
		own, found = append(own, Key{name, x.group(k, name), k.origin}), append(found, x.judge(k, name, false)...)
		if k.scope != somePool || k.name == folded || x.names[name] == "" {
			continue
		}
		here := address{namedPool, folded, x.names[name]}
		if others := slices.DeleteFunc(x.likely(k), func(a address) bool { return a == here }); len(others) > 0 {
			both := slices.Sorted(slices.Values([]string{here.path(), others[0].path()}))
			found.Add(k.origin, "%s could be %s or %s; write the one that you mean with dots, or name its pool alone in another key",
				k.written, both[0], both[1])
		}
	}
	// This would pass for another program's component, and leave the pool without a limit.
	if k := c.lookup("", Param{Name: pool + "." + size}); k != nil && x.names[k.name] == "" && x.group(*k, k.name) == "" && len(found) == 0 {
		found.Add(k.origin, "unknown parameter %s; a named pool goes under pools, as in pools.%s.size", k.written, pool)
	}
	if len(own) == 0 && checkPoolName(pool) == nil {
		if near := spelling.Nearest(pool, slices.Sorted(maps.Values(x.pools))); near != "" && spelling.NearMiss(pool, near) {
			found.Add(Origin{}, "pool %q is not configured; did you mean %q? If not, add it under pools", pool, near)
		}
	}
	return own, found.Err()
}

// CheckAll reports every key, of any pool, that is not declared. It makes no
// allowance for other programs, so it suits a tool that checks a file.
func (c *Config) CheckAll(declared []string) error {
	x := c.index(declared, nil)
	var found Mistakes
	for _, k := range cmp.Or(c, new(Config)).keys {
		name := k.name
		if k.scope == somePool {
			_, name, _ = strings.Cut(k.name, "_")
			for pool := range cuts(k.name + "_") {
				if x.pools[pool] != "" {
					name = cmp.Or(x.nameIn(k, pool), name)
				}
			}
		}
		found = append(found, x.judge(k, name, true)...)
	}
	return found.Err()
}

// group returns the known component or registrar that a key's name begins with, or "".
func (x *index) group(k key, name string) string {
	if k.empty {
		return ""
	}
	if declared := x.names[name]; declared != "" {
		return spelling.Fold(declared[:max(0, strings.Index(declared, "."))])
	}
	for group := range cuts(name) {
		if (len(k.words) < 2 || group == spelling.Fold(k.words[0])) && (slices.Contains(x.groups, group) || slices.Contains(x.absent, group)) {
			return group
		}
	}
	return ""
}

// judge reports a key whose name is not declared. Unless strict, it lets one pass
// that may be some other program's.
func (x *index) judge(k key, name string, strict bool) Mistakes {
	if x.names[name] != "" || k.empty || k.injected {
		return nil
	}
	group := x.group(k, name)
	first, rest, compound := strings.Cut(name, "_")
	if len(k.words) > 1 {
		first, rest = spelling.Fold(k.words[0]), spelling.Fold(strings.Join(k.words[1:], "_"))
	}
	names, groups := x.declared, slices.Concat(x.groups, x.absent)
	slip := group == "" && compound && spelling.Hint(first, groups) != "" // in a component's name
	if slip {
		names = append(slices.Clip(names), spelling.Nearest(first, groups)+"."+rest)
	}
	near := spelling.Nearest(name, names)
	meant, hint := "", cmp.Or(spelling.Hint(name, names), "; the nearest is "+near)
	switch {
	case group != "" && !slices.Contains(x.groups, group) && !strict:
		return nil
	// Two slips in "fs.priority" would make it sm's, so another component's key gets one.
	case spelling.NearMiss(name, near) && (group != "" || !strings.Contains(near, ".") || spelling.Distance(name, near) == 1):
		meant = near
	case group != "":
		meant = group + "." + name[len(group)+1:]
	case len(k.words) > 1 && k.scope == defaultPool && (rest == components || strings.Contains(x.names[rest], ".")):
		hint = fmt.Sprintf("; a named pool goes under pools, as in pools.%s.%s", k.words[0], x.names[rest])
	case (first == "max" || first == "pool") && strings.HasSuffix(name, size):
		hint = "; did you mean size?"
	case len(k.words) == 1, len(k.words) > 1 && x.names[first] != "", !compound && !k.ambient:
		// It cannot be a component's name and then a parameter.
	case !strict && !slip:
		return nil
	}
	return Mistakes{{Origin: k.origin, Key: k.written, Param: meant, Err: fmt.Errorf("unknown parameter %s%s", k.written, hint)}}
}
