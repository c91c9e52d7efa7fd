package keys

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcapool/mcapool/internal/spelling"
)

// Check reports the misspelt keys among those that apply to a pool, measured
// against the declared names. Keys that may belong to a component of some other
// program pass; absent names the components known to be such.
//
// A named pool that no key mentions is an error only if its name is nearly that
// of a configured one.
func (s *Set) Check(declared []string, pool string, absent ...string) error {
	v, folded := newVocabulary(declared), spelling.Fold(pool)
	pools, mentioned := s.pools(v, folded), pool == ""
	var found Mistakes
	for _, e := range s.all() {
		name, applies := e.nameIn(folded, pools)
		if !applies {
			continue
		}
		mentioned = mentioned || e.scope != defaultPool
		if e.Empty || len(found) > maxChecked {
			continue
		}
		if advice := cmp.Or(v.misplaced(e), v.misplacedSize(e, name, folded, absent)); advice != "" {
			found.Add(e.Origin, "unknown parameter %s; %s", e.Written, advice)
		} else if v.misspelt(e, name, absent) {
			found.Add(e.Origin, "unknown parameter %s%s", e.Written, v.hint(name, absent))
		}
	}
	if !mentioned && CheckPoolName(pool) == nil {
		configured := s.pools(v)
		if near := spelling.Nearest(pool, slices.Sorted(maps.Values(configured))); configured[folded] == "" && near != "" && spelling.NearMiss(pool, near) {
			found = append(found, fmt.Errorf("pool %q is not configured; did you mean %q? If not, add it under pools", pool, near))
		}
	}
	return found.Err()
}

// CheckAll reports every key, of any pool, that is not declared. It makes no
// allowance for other programs, so it suits a tool that checks a file.
func (s *Set) CheckAll(declared []string) error {
	v := newVocabulary(declared)
	pools := s.pools(v)
	var found Mistakes
	for _, e := range s.all() {
		if e.Empty || len(found) > maxChecked {
			continue
		}
		name, known := e.name, v.folded[e.name] != ""
		if e.scope == somePool {
			known = pools[e.name] != ""
			for pool, rest := range cuts(e.name) {
				known = known || pools[pool] != "" && v.folded[rest] != ""
			}
			_, name, _ = strings.Cut(e.name, "_")
		}
		if !known {
			hint := v.hint(name, nil)
			if pool, sized := strings.CutSuffix(e.name, "_"+Size); sized && e.scope == somePool {
				hint += fmt.Sprintf(" (for the size of a pool %s, set its components too)", pool)
			}
			found.Add(e.Origin, "unknown parameter %s%s", e.Written, hint)
		}
	}
	return found.Err()
}

// maxChecked bounds the time spent on suggestions that will not be shown.
const maxChecked = 1000

// nameIn returns the parameter that e would set in pool, if it applies there.
func (e Entry) nameIn(pool string, pools map[string]string) (string, bool) {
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
