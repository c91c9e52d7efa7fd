package config

import (
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/mcapool/mcapool/internal/keys"
)

// A Setting is a parameter with its value in one pool.
type Setting struct {
	Param
	Value  string // as it was written, but with choices in their declared spelling
	Origin Origin
}

// Values are one pool's parameters, already checked. Use the getter of the type
// that was declared: a name that was not declared gives the zero value.
type Values struct {
	pool     string
	settings []Setting
	parsed   map[string]any
}

// Resolve reads params for a pool, "" being the default one, and reports all
// bad values together. It ignores keys outside params.
// Beside the error come the values with each bad one at its default, for a
// caller that goes on to look for more mistakes.
func (c *Config) Resolve(pool string, params ...Param) (Values, error) {
	if err := keys.CheckPoolName(pool); err != nil {
		return Values{}, keys.Mistakes{err}
	}
	v := Values{pool: pool, parsed: map[string]any{}}
	var found keys.Mistakes
	size, sized := c.commonSize(pool, params)
	for _, p := range params {
		if err := p.check(); err != nil {
			found = append(found, err)
			continue
		}
		s := Setting{Param: p, Value: p.Default}
		var value any
		if p.Default != "" {
			value, _ = p.parse(p.Default) // check has read it
		}
		e, set := (*keys.Set)(c).Lookup(pool, p.Name, p.PerPool)
		if sized && p.PoolSize && (!set || size.Outranks(e)) {
			e, set = size, true
		}
		if set {
			switch given, err := p.parse(e.Text); {
			case e.Array && p.Type != List:
				found.Add(e.Origin, "%s takes one %v, not an array", p.Name, p.Type)
			case err != nil:
				found.Add(e.Origin, "%s = %.80q: %w", p.Name, e.Text, err)
			default:
				value, s.Value, s.Origin = given, e.Text, Origin{e.Origin}
			}
		}
		if value != nil {
			v.parsed[p.Name] = value
			switch value := value.(type) {
			case string:
				s.Value = value
			case []string:
				s.Value = strings.Join(value, ",")
			}
		}
		v.settings = append(v.settings, s)
	}
	return v, found.Err()
}

// commonSize returns the entry of "size", if that is among params and more than 0.
func (c *Config) commonSize(pool string, params []Param) (keys.Entry, bool) {
	e, set := (*keys.Set)(c).Lookup(pool, keys.Size, false)
	if !set || e.Array || !slices.ContainsFunc(params, func(p Param) bool { return p.Name == keys.Size }) {
		return e, false
	}
	value, err := Param{Type: Size}.parse(e.Text)
	return e, err == nil && value != 0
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

// Settings returns every parameter, in the order given to [Config.Resolve].
func (v Values) Settings() []Setting { return slices.Clone(v.settings) }

func get[T any](v Values, name string) T {
	value, _ := v.parsed[name].(T)
	return value
}
