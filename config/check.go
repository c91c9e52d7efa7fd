package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcapool/mcapool/internal/spelling"
)

// Check reports the misspelt keys among those that apply to a pool, measured
// against the names given to [Declare]. Keys that may belong to a component of
// some other program pass; absent names the components known to be such.
//
// A named pool that no key mentions is an error only if its name is nearly that
// of a configured one.
func (c *Config) Check(pool string, absent ...string) error {
	return c.CheckWith(pool, nil, absent...)
}

// CheckWith is [Config.Check] as if params had been declared too. Other calls do
// not learn of them, which suits components that only this configuration finds.
func (c *Config) CheckWith(pool string, params []Param, absent ...string) error {
	v := currentVocabulary(params...)
	pools, folded := c.pools(v), spelling.Fold(pool)
	mentioned := pool == "" || pools[folded] != ""
	var found mistakes
	for _, e := range c.all() {
		name, applies := e.nameIn(folded, pools)
		if !applies {
			continue
		}
		mentioned = mentioned || e.scope != defaultPool
		if e.Empty || len(found) > maxChecked {
			continue
		}
		if advice := v.misplaced(e); advice != "" {
			found.add(e.origin, "unknown parameter %s; %s", e.Key(), advice)
		} else if v.misspelt(e, name, absent) {
			found.add(e.origin, "unknown parameter %s%s", e.Key(), v.hint(name, absent))
		}
	}
	if !mentioned && checkPoolName(pool) == nil {
		if near := spelling.Nearest(pool, slices.Sorted(maps.Values(pools))); near != "" && spelling.NearMiss(pool, near) {
			found = append(found, fmt.Errorf("pool %q is not configured; did you mean %q? If not, add it under pools", pool, near))
		}
	}
	return found.err()
}

// maxChecked bounds the time spent on suggestions that will not be shown.
const maxChecked = 1000

// nameIn returns the parameter that e would set in pool, if it applies there.
func (e entry) nameIn(pool string, pools map[string]string) (string, bool) {
	if e.scope != somePool {
		return e.name, e.scope == defaultPool || e.pool == pool
	}
	if e.name == pool {
		return components, true
	}
	name, ok := strings.CutPrefix(e.name, pool+"_")
	if !ok || pool == "" {
		return "", false
	}
	// The keys of pool a_b also begin with the name of pool a.
	for before := range cuts(e.name + "_") {
		if len(before) > len(pool) && pools[before] != "" {
			return "", false
		}
	}
	return name, true
}

// misplaced explains a nested key whose words are right but whose shape is not.
// Most of these would otherwise pass for keys of some other program's component.
func (v vocabulary) misplaced(e entry) string {
	if len(e.words) == 0 || v.folded[e.name] != "" {
		return ""
	}
	first, rest := spelling.Fold(e.words[0]), v.folded[spelling.Fold(strings.Join(e.words[1:], "_"))]
	switch isGroup := slices.Contains(v.groups, first); {
	case isGroup && len(e.words) == 1:
		return fmt.Sprintf("%s takes a table of parameters, not a value", first)
	case isGroup:
		return ""
	case v.folded[first] != "":
		return fmt.Sprintf("%s takes a value, not a table", v.folded[first])
	case e.scope == defaultPool && (rest == components || strings.Contains(rest, ".")):
		return fmt.Sprintf("a named pool goes under pools, as in pools.%s.%s", e.words[0], rest)
	}
	return ""
}

func (v vocabulary) misspelt(e entry, name string, absent []string) bool {
	if v.folded[name] != "" {
		return false
	}
	// groups are the components that the key could belong to.
	var groups []string
	if len(e.words) > 1 {
		groups = []string{spelling.Fold(e.words[0])}
	} else {
		for group := range cuts(name) {
			groups = append(groups, group)
		}
	}
	for _, group := range groups {
		if slices.Contains(v.groups, group) {
			return true
		}
		if slices.Contains(absent, group) {
			return false
		}
	}
	if len(e.words) == 1 || len(groups) == 0 && !e.ambient {
		return true // one of the pool's own keys
	}
	for _, known := range v.names {
		// Two slips in "fs.priority" would make it sm's, so dotted names get one.
		if spelling.NearMiss(name, known) && (!strings.Contains(known, ".") || spelling.Distance(name, known) == 1) {
			return true
		}
	}
	return slices.ContainsFunc(groups, func(group string) bool { return nearMissIn(group, v.groups, absent) != "" })
}

func nearMissIn(word string, lists ...[]string) string {
	for _, name := range slices.Concat(lists...) {
		if spelling.NearMiss(word, name) {
			return name
		}
	}
	return ""
}

func (v vocabulary) hint(name string, absent []string) string {
	var meant []string
	for _, known := range v.names {
		if _, own, _ := strings.Cut(known, "."); spelling.Fold(own) == name {
			meant = append(meant, known) // "size" for "sm.size"
		}
	}
	nearest := spelling.Nearest(name, v.names)
	if len(meant) == 0 && spelling.NearMiss(name, nearest) {
		meant = []string{nearest}
	}
	for group, rest := range cuts(name) {
		if near := nearMissIn(group, absent); len(meant) == 0 && near != "" {
			meant = []string{near + "." + rest}
		}
	}
	switch {
	case len(meant) > 0:
		return "; did you mean " + strings.Join(meant, " or ") + "?"
	case nearest != "":
		return "; the nearest is " + nearest
	}
	return ""
}
