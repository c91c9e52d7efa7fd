package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/mcapool/mcapool/config/internal/syntax"
	"github.com/mcapool/mcapool/internal/spelling"
)

// components is the parameter that a pool's bare name sets, as in "mpool = sm".
const components = "components"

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

func (k key) flat() string {
	switch k.scope {
	case namedPool:
		return "pools_" + k.pool + "_" + k.name
	case somePool:
		return "pools_" + k.name
	default:
		return k.name
	}
}

// An entry is one key and value of a source.
type entry struct {
	syntax.Entry
	key
	origin Origin
	// words is the parameter's name as it was nested, or nil if the key is flat.
	words []string
	// writtenPool is a namedPool's name before folding.
	writtenPool string
	// ambient marks the environment, which others fill too: Kubernetes sets
	// MPOOL_PORT beside a service called mpool.
	ambient bool
}

// ours tells this package's top-level keys from the application's.
func ours(top string) bool {
	top = spelling.Fold(top)
	return top == "mpool" || top == "pools" || strings.HasPrefix(top, "mpool_")
}

// newEntry works out the key of raw, whose first word is ours.
func newEntry(raw syntax.Entry, at Origin) (entry, error) {
	e := entry{Entry: raw, origin: at}
	words := raw.Path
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

	if len(words) > 0 && spelling.Fold(words[0]) == "pools" {
		if len(words) == 1 {
			if raw.Empty {
				return e, nil
			}
			return e, errors.New("pools holds a table for each named pool, as in pools.frames.components")
		}
		e.scope, e.writtenPool, e.words = namedPool, words[1], words[2:]
		e.pool, e.name = spelling.Fold(words[1]), cmp.Or(spelling.Fold(strings.Join(e.words, "_")), components)
		return e, checkPoolName(words[1])
	}
	if rest, ok := strings.CutPrefix(e.name, "pools_"); ok {
		e.scope, e.name, e.words = somePool, rest, nil
	}
	if len(words) == 0 {
		e.name = components
	}
	return e, nil
}
