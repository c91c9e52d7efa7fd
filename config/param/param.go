// Package param declares typed parameters and holds their values. It reads no
// files, so a component that imports it links no parser. Package config has the
// same types under the same names.
package param

import (
	"fmt"
	"math"
	"regexp"
	"time"
)

// A Type says how a parameter's text is read.
type Type int

// The types of parameter.
const (
	String   Type = iota // any text, or one of the Choices
	Bool                 // true, yes, on, 1 and their opposites
	Int                  // decimal, or hexadecimal after 0x
	Size                 // bytes: 4096, 0x1000, 64m, 1.5 GiB, or 25% of the memory that the process may use; every unit is a power of 1024
	Duration             // 250ms, 1m30s, 7d, 0 or never
	List                 // a,b or an array
	FileMode             // octal permissions: 0600, 600 or 0o600
)

// Never is the value of a [Duration] that is spelt "never": the longest there is.
const Never time.Duration = math.MaxInt64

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
	// PoolSize marks the [Size] that limits a component's pool, by custom NAME.size.
	// The common parameter "size" sets it too.
	PoolSize bool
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
	case p.PoolSize && p.Type != Size:
		return fmt.Errorf("parameter %s: a %v cannot be the pool's size", p.Name, p.Type)
	case p.Default == "":
		return nil
	}
	if _, err := p.parse(p.Default); err != nil {
		return fmt.Errorf("parameter %s: default %q: %w", p.Name, p.Default, err)
	}
	return nil
}
