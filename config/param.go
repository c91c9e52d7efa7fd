package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/mcapool/mcapool/internal/spelling"
)

// A Type says how a parameter's text is read.
type Type int

// The types of parameter.
const (
	String   Type = iota // any text, or one of the Choices
	Bool                 // true, yes, on, 1 and their opposites
	Int                  // decimal, or hexadecimal after 0x
	Size                 // bytes: 4096, 0x1000, 64m, 1.5 GiB; every unit is a power of 1024
	Duration             // 250ms, 1m30s or 0
	List                 // a,b or an array
	FileMode             // octal permissions: 0600, 600 or 0o600
)

// String returns the type's name as the manual gives it.
func (t Type) String() string {
	if t < String || t > FileMode {
		return fmt.Sprintf("Type(%d)", int(t))
	}
	return [...]string{"string", "bool", "int", "size", "duration", "list", "mode"}[t]
}

// A Param declares a parameter.
type Param struct {
	// Name is relative to the pool and in lower case: "sm.size", "allocator".
	Name string
	Type Type
	// Default is spelt as a user would spell it. Empty means the zero value.
	Default string
	Help    string
	// Choices, if any, are all that a String or the items of a List may be. They
	// are matched in any case and returned as they are spelt here.
	Choices []string
	// PerPool keeps a named pool from taking the value from "mpool".
	PerPool bool
}

var paramName = regexp.MustCompile(`^[a-z][a-z0-9_-]*(\.[a-z0-9][a-z0-9_-]*)*$`)

func (p Param) check() error {
	switch {
	case !paramName.MatchString(p.Name):
		return fmt.Errorf("parameter %q: a name is lower-case words joined by dots", p.Name)
	case p.Type < String || p.Type > FileMode:
		return fmt.Errorf("parameter %s: there is no %v", p.Name, p.Type)
	case len(p.Choices) > 0 && p.Type != String && p.Type != List:
		return fmt.Errorf("parameter %s: a %v cannot have choices", p.Name, p.Type)
	case p.Default == "":
		return nil
	}
	if _, err := p.parse(p.Default); err != nil {
		return fmt.Errorf("parameter %s: default %q: %w", p.Name, p.Default, err)
	}
	return nil
}

// declared holds the names given to Declare, by their folded form.
var declared = struct {
	sync.Mutex
	names map[string]string
}{names: map[string]string{}}

// Declare makes the names of params known to [Config.Check] and [Config.Pools]
// throughout the program, or reports those that are malformed. The registry
// calls it for every component.
func Declare(params ...Param) error {
	declared.Lock()
	defer declared.Unlock()
	var found mistakes
	for _, p := range params {
		if err := p.check(); err != nil {
			found = append(found, err)
			continue
		}
		declared.names[spelling.Fold(p.Name)] = p.Name
	}
	return found.err()
}

// A vocabulary is the declared names at one moment.
type vocabulary struct {
	names  []string // sorted
	folded map[string]string
	groups []string // the folded first words of dotted names: components and registrars
}

func currentVocabulary(extra ...Param) vocabulary {
	declared.Lock()
	defer declared.Unlock()
	v := vocabulary{folded: maps.Clone(declared.names)}
	for _, p := range extra {
		v.folded[spelling.Fold(p.Name)] = p.Name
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
