package keys

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/mcapool/mcapool/internal/spelling"
)

const (
	// components is the parameter that a pool's bare name sets, as in "mpool = sm".
	components = "components"

	// Size is the parameter that sets the limit of any component.
	Size = "size"
)

// A scope is what a key's spelling tells about its pool.
type scope int

const (
	defaultPool scope = iota
	namedPool         // nested, so the pool's name stands apart
	somePool          // flat: name begins with the pool's name, wherever that ends
)

// A key is the folded form that the spellings of one parameter share.
type key struct {
	scope      scope
	pool, name string
}

func (k key) path() string { return fmt.Sprintf("%d/%s/%s", k.scope, k.pool, k.name) }

// Flat returns the key as an MCA file would have it, without "mpool_".
func (k key) Flat() string {
	switch k.scope {
	case namedPool:
		return "pools_" + k.pool + "_" + k.name
	case somePool:
		return "pools_" + k.name
	default:
		return k.name
	}
}

// An Entry is one key and value of a source.
type Entry struct {
	Written string // the dotted key, as the user spelt it
	Value
	Origin Origin
	// Ambient marks a source that others fill too: Kubernetes sets MPOOL_PORT in
	// the environment beside a service called mpool.
	Ambient bool

	key
	layer int // the rank of its source in a Set, from 0
	// words is the parameter's name as it was nested, or nil if the key is flat.
	words []string
	// writtenPool is a namedPool's name before folding.
	writtenPool string
}

// A Value is what a key is given, before its parameter's type is known.
type Value struct {
	Text  string // an array's items are joined by commas
	Array bool
	Empty bool // null, or a table that may have nothing in it
}

// Ours tells the top-level keys of pools from the application's.
func Ours(top string) bool {
	top = spelling.Fold(top)
	return top == "mpool" || top == "pools" || strings.HasPrefix(top, "mpool_")
}

// NewEntry works out the key that words spell. The first of them is [Ours].
func NewEntry(words []string, value Value, at Origin) (Entry, error) {
	e := Entry{Written: strings.Join(words, "."), Value: value, Origin: at}
	switch top := spelling.Fold(words[0]); {
	case top == "mpool":
		words = words[1:]
		e.words = words
	case top == "mpool_pools":
		words = append([]string{"pools"}, words[1:]...)
	case top != "pools":
		words = append([]string{strings.TrimPrefix(top, "mpool_")}, words[1:]...)
	}
	e.name = spelling.Fold(strings.Join(words, "_"))

	if e.name == "pools_"+Size && e.Text != "" && unicode.IsDigit(rune(e.Text[0])) {
		return e, errors.New("a size goes under mpool for every pool, or under one pool's name, as in pools.frames.size")
	}
	if len(words) > 0 && spelling.Fold(words[0]) == "pools" {
		if len(words) == 1 {
			if e.Empty {
				return e, nil
			}
			return e, errors.New("pools holds a table for each named pool, as in pools.frames.components")
		}
		e.scope, e.writtenPool, e.words = namedPool, words[1], words[2:]
		e.pool, e.name = spelling.Fold(words[1]), cmp.Or(spelling.Fold(strings.Join(e.words, "_")), components)
		return e, CheckPoolName(words[1])
	}
	if rest, ok := strings.CutPrefix(e.name, "pools_"); ok {
		e.scope, e.name, e.words = somePool, rest, nil
	}
	if len(words) == 0 {
		e.name = components
	}
	return e, nil
}
