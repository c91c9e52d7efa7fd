package keys

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcapool/mcapool/internal/spelling"
)

// A vocabulary is the declared names, against which keys are judged.
type vocabulary struct {
	names  []string // sorted
	folded map[string]string
	groups []string // the folded first words of dotted names: components and registrars
}

func newVocabulary(declared []string) vocabulary {
	v := vocabulary{folded: map[string]string{}}
	for _, name := range declared {
		v.folded[spelling.Fold(name)] = name
	}
	v.names = slices.Sorted(maps.Values(v.folded))
	for _, name := range v.names {
		if group, _, dotted := strings.Cut(name, "."); dotted {
			v.groups = append(v.groups, spelling.Fold(group))
		}
	}
	v.groups = slices.Compact(v.groups)
	return v
}

// misplaced explains a nested key whose words are right but whose shape is not.
// Most of these would otherwise pass for keys of some other program's component.
func (v vocabulary) misplaced(e Entry) string {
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

// misplacedSize explains the ways to get the size of a pool wrong that would pass
// for a key of some other program's component, and so leave the pool without a limit.
func (v vocabulary) misplacedSize(e Entry, name, pool string, absent []string) string {
	stem, sized := strings.CutSuffix(name, "_"+Size)
	switch {
	case !sized || v.folded[name] != "" || slices.Contains(v.groups, stem) || slices.Contains(absent, stem):
	case stem == "max" || stem == "pool":
		return "did you mean size?"
	case e.scope == defaultPool && pool != "" && strings.TrimPrefix(stem, "pool_") == pool:
		return fmt.Sprintf("a named pool goes under pools, as in pools.%s.size", pool)
	}
	return ""
}

func (v vocabulary) misspelt(e Entry, name string, absent []string) bool {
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
	if len(e.words) == 1 || len(groups) == 0 && !e.Ambient {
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
		group, own, dotted := strings.Cut(known, ".")
		last, inGroup := strings.CutPrefix(name, spelling.Fold(group)+"_")
		// "persist" for "sm.persist", and "sm.ttl" for "sm.transit_ttl"
		if own = spelling.Fold(own); dotted && (own == name || inGroup && strings.HasSuffix(own, "_"+last)) {
			meant = append(meant, known)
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
	if len(meant) == 0 && strings.HasSuffix(name, "_"+Size) && v.folded[Size] != "" {
		meant = []string{Size}
	}
	switch {
	case len(meant) > 0:
		return "; did you mean " + strings.Join(meant, " or ") + "?"
	case nearest != "":
		return "; the nearest is " + nearest
	}
	return ""
}
