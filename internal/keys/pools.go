package keys

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/mcapool/mcapool/internal/spelling"
)

var poolName = regexp.MustCompile(`^[\pL\pM\pN_-]{0,128}$`)

// CheckPoolName refuses what cannot be the name of a pool.
func CheckPoolName(pool string) error {
	if !poolName.MatchString(pool) {
		return fmt.Errorf(`pool %.80q: a pool's name is at most 128 letters, digits, "_" and "-"`, pool)
	}
	return nil
}

// Pools returns the sorted names of the named pools. A pool that appears only
// in flat keys is listed, in lower case, if one of them ends in a declared name.
func (s *Set) Pools(declared []string) []string {
	return slices.Sorted(maps.Values(s.pools(newVocabulary(declared))))
}

// pools maps each pool's folded name to the best spelling known.
func (s *Set) pools(v vocabulary) map[string]string {
	pools := map[string]string{}
	for _, e := range s.all() {
		if e.scope == namedPool {
			pools[e.pool] = e.writtenPool
		}
	}
	for _, e := range s.all() {
		if e.scope != somePool {
			continue
		}
		if pool := v.poolOf(e); pool != "" && pools[pool] == "" && CheckPoolName(pool) == nil {
			pools[pool] = pool
		}
	}
	return pools
}

// poolOf returns what stands before the longest declared name that ends a flat
// key, or "" if the pool cannot be told.
func (v vocabulary) poolOf(e Entry) string {
	for pool, name := range cuts(e.name) {
		if v.folded[name] != "" {
			return pool
		}
	}
	// mpool_pools_my_frames = sm
	first, _, _ := strings.Cut(strings.TrimPrefix(e.Text, "^"), ",")
	if !strings.Contains(e.name, "_") || slices.Contains(v.groups, spelling.Fold(strings.TrimSpace(first))) {
		return e.name
	}
	return ""
}

// cuts yields what is before and after each "_" of a flat name, from the left.
func cuts(flat string) func(yield func(before, after string) bool) {
	return func(yield func(before, after string) bool) {
		for i, r := range flat {
			if r == '_' && !yield(flat[:i], flat[i+1:]) {
				return
			}
		}
	}
}
