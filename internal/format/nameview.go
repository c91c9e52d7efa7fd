package format

import (
	"cmp"
	"slices"
	"strings"
)

// Find returns the cursor of the entry with a name, whose hash is key. If there is
// none, it returns the place for one, and -1.
func (a *NameArea) Find(name string, key uint64, unlink bool) (c Cursor, entry int, err error) {
	c, err = a.Seek(key, unlink, func(c Cursor) bool {
		i, isEntry := c.Entry()
		return c.Key > key || isEntry && a.IsNamed(i, name)
	})
	if i, isEntry := c.Entry(); isEntry && c.Key == key && err == nil {
		return c, i, nil
	}
	return c, -1, err
}

// walk calls read for each entry that is in the list throughout, and perhaps for others, until
// it returns false. The result counts if the cursor is still valid. If it is not, walk goes back a key.
func (a *NameArea) walk(read func(i int, c Cursor) bool) error {
	if a == nil {
		return nil
	}
	_, err := a.Seek(0, false, func(c Cursor) bool {
		i, isEntry := c.Entry()
		return isEntry && (!read(i, c) || !c.Valid()) // Seek then starts again
	})
	return err
}

// Named describes a stored buffer.
type Named struct {
	Name   string
	Size   int
	Header []byte
}

// List returns the names that begin with prefix, in order. It has each that is stored
// throughout, once. A nil area has none.
func (a *NameArea) List(prefix string) ([]Named, error) {
	var all []Named
	err := a.walk(func(i int, c Cursor) bool {
		_, loading := a.Entry[i].Loader()
		if name := a.NameOf(i); !loading && strings.HasPrefix(name, prefix) {
			if n := (Named{name, a.Entry[i].Size(), a.HeaderOf(i)}); c.Valid() {
				all = append(all, n)
			}
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(all, func(a, b Named) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(all, func(a, b Named) bool { return a.Name == b.Name }), nil
}

// NameUsage is what the names hold. A block counts once for each of its names.
type NameUsage struct {
	Stored  Tally
	Loading int64 // names whose first load has not ended
}

// Usage walks the names. A nil area has none.
func (a *NameArea) Usage() (usage NameUsage, err error) {
	var last uint64
	err = a.walk(func(i int, c Cursor) bool {
		_, loading := a.Entry[i].Loader()
		switch size := a.Entry[i].Size(); {
		case c.Key <= last || !c.Valid():
			return true
		case loading:
			usage.Loading++
		default:
			usage.Stored.Add(size)
		}
		last = c.Key
		return true
	})
	return usage, err
}

// Any reports whether a buffer is stored.
func (a *NameArea) Any() (found bool, err error) {
	err = a.walk(func(i int, c Cursor) bool {
		_, loading := a.Entry[i].Loader()
		found = !loading && c.Valid()
		return !found
	})
	return found, err
}
