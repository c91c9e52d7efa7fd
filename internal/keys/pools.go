package keys

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mcapool/mcapool/internal/spelling"
)

const maxPoolName = 128

// CheckPoolName refuses what cannot be the name of a pool.
func CheckPoolName(pool string) error {
	foreign := func(r rune) bool { return r != '_' && r != '-' && !unicode.In(r, unicode.L, unicode.M, unicode.N) }
	if utf8.RuneCountInString(pool) > maxPoolName || strings.ContainsFunc(pool, foreign) {
		return fmt.Errorf(`pool %.80q: a pool's name is at most %d letters, digits, "_" and "-"`, pool, maxPoolName)
	}
	return nil
}

// Pools returns the sorted names of the named pools. A pool that appears only
// in flat keys is listed, in lower case, if one of them ends in a declared name.
func (s *Set) Pools(declared []string) []string {
	return slices.Sorted(maps.Values(s.pools(newVocabulary(declared))))
}

// pools maps each pool's folded name to the best spelling known. The given folded
// names count as pools too.
func (s *Set) pools(v vocabulary, given ...string) map[string]string {
	pools := map[string]string{}
	for _, pool := range given {
		pools[pool] = pool
	}
	for _, e := range s.all() {
		if e.scope == namedPool {
			pools[e.pool] = e.writtenPool
		}
	}
	// Any key that ends in "size" could be the size of a pool of its own, so such
	// keys come last, and go to a pool that others name if there is one.
	var sizes []Entry
	add := func(e Entry) {
		if pool := v.poolOf(e); pool != "" && pools[pool] == "" && CheckPoolName(pool) == nil {
			pools[pool] = pool
		}
	}
	for _, e := range s.all() {
		switch {
		case e.scope != somePool:
		case strings.HasSuffix(e.name, "_"+Size):
			sizes = append(sizes, e)
		default:
			add(e)
		}
	}
	slices.SortStableFunc(sizes, func(a, b Entry) int { return len(v.poolOf(a)) - len(v.poolOf(b)) })
	for _, e := range sizes {
		taken, makesPool := false, v.poolOf(e)+"_"+Size == e.name
		for pool, name := range cuts(e.name) {
			taken = taken || pools[pool] != "" && (name == Size || makesPool)
		}
		if !taken {
			add(e)
		}
	}
	return pools
}

// poolOf returns what stands before the longest declared name that ends a flat
// key, or "" if the pool cannot be told.
func (v vocabulary) poolOf(e Entry) string {
	for pool, name := range cuts(e.name) {
		if v.folded[name] == "" {
			continue
		}
		// frames_smm_size is a slip in a key of frames, not the size of frames_smm.
		if name == Size && v.slipBefore(pool, e.name) {
			return ""
		}
		return pool
	}
	// mpool_pools_my_frames = sm
	first, _, _ := strings.Cut(strings.TrimPrefix(e.Text, "^"), ",")
	if !strings.Contains(e.name, "_") || slices.Contains(v.groups, spelling.Fold(strings.TrimSpace(first))) {
		return e.name
	}
	return ""
}

// slipBefore reports whether flat ends in a near miss of a declared name that
// begins within pool.
func (v vocabulary) slipBefore(pool, flat string) bool {
	for before, name := range cuts(flat) {
		if len(before) < len(pool) && slices.ContainsFunc(v.names, func(known string) bool { return spelling.Distance(name, known) == 1 }) {
			return true
		}
	}
	return false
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
