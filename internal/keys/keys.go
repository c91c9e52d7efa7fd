// Package keys holds the keys of a loaded configuration. It tells which entry
// gives a parameter its value, which pools there are, and which keys are misspelt.
// It knows the names of parameters, and nothing of their types or of files.
package keys

import (
	"errors"

	"github.com/knadh/koanf/v2"

	"github.com/mcapool/mcapool/internal/spelling"
)

// A Set is layers of entries, of which the later win. The zero Set and a nil one
// are empty. A *config.Config converts to a *Set.
type Set struct {
	entries []Entry      // from the lowest precedence to the highest
	winners *koanf.Koanf // each key's path, and the index of the entry that sets it
}

// Push adds the entries of one source above the rest.
func (s *Set) Push(entries []Entry, found *Mistakes) {
	findConflicts(entries, found)
	if err := s.push(entries); err != nil {
		*found = append(*found, err)
	}
}

// IsEmpty reports whether no source had a key of any pool.
func (s *Set) IsEmpty() bool { return len(s.all()) == 0 }

// Under returns a new set, with the entries of top above those of s.
func (s *Set) Under(top *Set) (*Set, error) {
	both := new(Set)
	return both, errors.Join(both.push(s.all()), both.push(top.all()))
}

func (s *Set) push(entries []Entry) error {
	if s.winners == nil {
		s.winners = koanf.New(".")
	}
	first, above := len(s.entries), 0
	if first > 0 {
		above = s.entries[first-1].layer + 1
	}
	for _, e := range entries {
		e.layer += above
		s.entries = append(s.entries, e)
	}
	return s.winners.Load(provider{entries, first}, nil)
}

// findConflicts reports keys that one source sets twice, in whichever spellings.
func findConflicts(entries []Entry, found *Mistakes) {
	seen := map[string]Entry{}
	for _, e := range entries {
		if e.Empty {
			continue
		}
		first, again := seen[e.Flat()]
		// pools.a.sm.size and pools.a_sm.size have only their flat form in common.
		distinct := first.scope == namedPool && e.scope == namedPool && first.path() != e.path()
		if again && !distinct && first.Text != e.Text {
			found.Add(e.Origin, "%s is %.80q here but %.80q at %v; keep one", e.Written, e.Text, first.Text, first.Origin)
		}
		seen[e.Flat()] = e
	}
}

// provider hands koanf one layer. Its values are indexes, since koanf would
// copy an entry without its unexported fields.
type provider struct {
	entries []Entry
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

// Lookup finds the entry that gives a parameter its value. Whatever is said of a
// named pool, in any source, wins over what is said of "mpool", which with
// perPool does not count at all.
func (s *Set) Lookup(pool, name string, perPool bool) (Entry, bool) {
	name, pool = spelling.Fold(name), spelling.Fold(pool)
	if pool != "" {
		keys := []key{{namedPool, pool, name}, {somePool, "", pool + "_" + name}}
		if name == components {
			keys = append(keys, key{somePool, "", pool})
		}
		if e, ok := s.strongest(keys...); ok || perPool {
			return e, ok
		}
	}
	return s.strongest(key{defaultPool, "", name})
}

// Outranks reports whether e is a named pool's own and other only inherited, or
// else whether e is from a stronger source.
func (e Entry) Outranks(other Entry) bool {
	if own := e.scope != defaultPool; own != (other.scope != defaultPool) {
		return own
	}
	return e.layer > other.layer
}

func (s *Set) strongest(keys ...key) (Entry, bool) {
	if s == nil || s.winners == nil {
		return Entry{}, false
	}
	best := -1
	for _, k := range keys {
		if i, ok := s.winners.Get(k.path()).(int); ok {
			best = max(best, i)
		}
	}
	if best < 0 {
		return Entry{}, false
	}
	return s.entries[best], true
}

func (s *Set) all() []Entry {
	if s == nil {
		return nil
	}
	return s.entries
}
