package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mcapool/mcapool/internal/spelling"
)

const (
	components = "components" // what a pool's bare name sets, as in "mpool = sm"
	size       = "size"       // sets the limit of any component

	maxPoolName = 128
)

// A scope is what a key's spelling tells about its pool.
type scope string

const (
	defaultPool scope = ""
	namedPool   scope = "pools." // nested, so the pool's name stands apart
	somePool    scope = "pools_" // flat: name begins with the pool's name, wherever that ends
)

// An address is the folded form that the spellings of one key share.
type address struct {
	scope      scope
	pool, name string
}

func (a address) path() string {
	if a.scope == namedPool {
		return string(a.scope) + a.pool + "." + a.name
	}
	return string(a.scope) + a.name
}

// A key is all that is known of a value besides its text.
type key struct {
	address
	written     string   // dotted, as the user spelt it
	writtenPool string   // a namedPool's name before folding
	words       []string // the parameter's name as it was nested, or nil if the key is flat
	origin      Origin
	strength    int  // greater for a stronger source
	empty       bool // null, or a table that may have nothing in it
	array       bool
	ambient     bool // from the environment or flags, which the application uses too
	injected    bool // by Kubernetes, to judge by its form
}

// outranks reports whether k is a named pool's own and other only inherited, or
// else whether k is from a stronger source.
func (k *key) outranks(other *key) bool {
	if own := k.scope != defaultPool; own != (other.scope != defaultPool) {
		return own
	}
	return k.strength > other.strength
}

// ours tells the top-level keys of pools from the application's.
func ours(top string) bool {
	top = spelling.Fold(top)
	return top == "mpool" || top == "pools" || strings.HasPrefix(top, "mpool_")
}

// parse works out the key that words spell. The first of them is [ours].
func (k *key) parse(words []string, text string) error {
	switch top := spelling.Fold(words[0]); {
	case top == "mpool":
		words = words[1:]
		k.words = words
	case top == "mpool_pools":
		words = append([]string{"pools"}, words[1:]...)
	case top != "pools":
		words = append([]string{strings.TrimPrefix(top, "mpool_")}, words[1:]...)
	}
	k.name = spelling.Fold(strings.Join(words, "_"))
	switch rest, flat := strings.CutPrefix(k.name, "pools_"); {
	case len(words) == 0:
		k.name = components
	case flat && rest == size && text != "" && unicode.IsDigit(rune(text[0])):
		return errors.New("a size goes under mpool for every pool, or under one pool's name, as in pools.frames.size")
	case k.name == "pools" && !k.empty:
		return errors.New("pools holds a table for each named pool, as in pools.frames.components")
	case flat && spelling.Fold(words[0]) == "pools":
		k.writtenPool, k.words = words[1], words[2:]
		k.address = address{namedPool, spelling.Fold(words[1]), cmp.Or(spelling.Fold(strings.Join(k.words, "_")), components)}
		return checkPoolName(words[1])
	case flat:
		k.address, k.words = address{somePool, "", rest}, nil
	}
	return nil
}

func checkPoolName(pool string) error {
	foreign := func(r rune) bool { return r != '_' && r != '-' && !unicode.In(r, unicode.L, unicode.M, unicode.N) }
	if utf8.RuneCountInString(pool) > maxPoolName || strings.ContainsFunc(pool, foreign) {
		return fmt.Errorf(`pool %.80q: a pool's name is at most %d letters, digits, "_" and "-"`, pool, maxPoolName)
	}
	return nil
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
