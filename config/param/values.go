package param

import (
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"time"
)

// An Origin is where a value was set. The zero Origin is the default.
type Origin struct {
	Place string
	Line  int // 0 outside a file
}

// String returns "pools.yaml:7", "environment MPOOL_SM_SIZE",
// "Set mpool_sm_size" or "default".
func (o Origin) String() string {
	switch {
	case o.Place == "":
		return "default"
	case o.Line > 0:
		return fmt.Sprintf("%s:%d", printable(o.Place), o.Line)
	}
	return printable(o.Place)
}

// A Setting is a parameter with its value in one pool.
type Setting struct {
	Param
	Value  string // as it was written, but with choices in their declared spelling
	Origin Origin
	Key    string // as it was written, or "" for the default
}

// Values are one pool's parameters, already checked. Use the getter of the type
// that was declared: a name that was not declared gives the zero value.
type Values struct {
	pool     string
	settings []Setting
	parsed   map[string]any
}

// A Given is what the user wrote for a parameter. The zero Given is nothing.
type Given struct {
	Key    string
	Text   string // an array's items are joined by commas
	Array  bool
	Origin Origin
}

// variable matches ${NAME}, $(NAME) and $NAME. Taken literally, one would give
// every job the same name.
var variable = regexp.MustCompile(`\$[{(A-Za-z_]`)

// Read parses what lookup gives for each of params. Beside the mistakes come the
// values, with each bad one at its default. Programs call config.Config.Resolve.
func Read(pool string, lookup func(Param) Given, params ...Param) (Values, Mistakes) {
	v := Values{pool: pool, parsed: map[string]any{}}
	var found Mistakes
	for _, p := range params {
		if err := p.check(); err != nil {
			found = append(found, Mistake{Param: p.Name, Err: err})
			continue
		}
		s := Setting{Param: p, Value: p.Default}
		if p.Default != "" {
			v.parsed[p.Name], _ = p.parse(p.Default) // check has read it
		}
		if g := lookup(p); g != (Given{}) {
			if value, err := p.parseGiven(g); err != nil {
				found = append(found, Mistake{Origin: g.Origin, Param: p.Name, Err: err})
			} else {
				v.parsed[p.Name], s = value, Setting{p, g.Text, g.Origin, g.Key}
			}
		}
		switch value := v.parsed[p.Name].(type) {
		case string:
			s.Value = value
		case []string:
			s.Value = strings.Join(value, ",")
		}
		v.settings = append(v.settings, s)
	}
	return v, found
}

func (p Param) parseGiven(g Given) (any, error) {
	switch value, err := p.parse(g.Text); {
	case g.Array && p.Type != List:
		return nil, fmt.Errorf("%s takes one %v, not an array", p.Name, p.Type)
	case len(g.Text) <= maxValueLength && variable.MatchString(g.Text):
		return nil, fmt.Errorf("%s = %.80q: variables are not expanded; give the value itself, from a shell in an MPOOL_* variable", p.Name, g.Text)
	case err != nil:
		return nil, fmt.Errorf("%s = %.80q: %w", p.Name, g.Text, err)
	default:
		return value, nil
	}
}

// Pool returns the pool's name as the program spelt it, or "" for the default pool.
func (v Values) Pool() string { return v.pool }

// String returns the value of a [String] parameter.
func (v Values) String(name string) string { return get[string](v, name) }

// Bool returns the value of a [Bool] parameter.
func (v Values) Bool(name string) bool { return get[bool](v, name) }

// Int returns the value of an [Int] parameter.
func (v Values) Int(name string) int { return get[int](v, name) }

// Size returns the value of a [Size] parameter, in bytes.
func (v Values) Size(name string) int { return get[int](v, name) }

// IsPercentage reports whether a [Size] parameter was written as a percentage. Its
// value can then differ between processes that read the same file.
func (v Values) IsPercentage(name string) bool {
	return slices.ContainsFunc(v.settings, func(s Setting) bool { return s.Name == name && s.Type == Size && isPercentage(s.Value) })
}

// Duration returns the value of a [Duration] parameter.
func (v Values) Duration(name string) time.Duration { return get[time.Duration](v, name) }

// List returns the items of a [List] parameter.
func (v Values) List(name string) []string { return slices.Clone(get[[]string](v, name)) }

// FileMode returns the value of a [FileMode] parameter.
func (v Values) FileMode(name string) fs.FileMode { return get[fs.FileMode](v, name) }

// IsSet reports whether the user gave the value, even if it equals the default.
func (v Values) IsSet(name string) bool { return v.Origin(name) != Origin{} }

// Origin returns where the value came from.
func (v Values) Origin(name string) Origin {
	for _, s := range v.settings {
		if s.Name == name {
			return s.Origin
		}
	}
	return Origin{}
}

// Settings returns every parameter, in the order in which they were asked for.
func (v Values) Settings() []Setting { return slices.Clone(v.settings) }

func get[T any](v Values, name string) T {
	value, _ := v.parsed[name].(T)
	return value
}
