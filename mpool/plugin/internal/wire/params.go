package wire

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/internal/spelling"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/plugin/internal/pluginv1"
)

// typeNames are part of the protocol, and must not change if the manual renames a type.
var typeNames = map[param.Type]string{
	param.String: "string", param.Bool: "bool", param.Int: "int", param.Size: "size",
	param.Duration: "duration", param.List: "list", param.FileMode: "mode",
}

// EncodeParams is the inverse of [DecodeParams].
func EncodeParams(params []param.Param) (encoded []*pluginv1.Param) {
	for _, p := range params {
		encoded = append(encoded, &pluginv1.Param{
			Name: p.Name, Type: typeNames[p.Type], Default: p.Default, Help: p.Help, Choices: p.Choices, PerPool: p.PerPool,
		})
	}
	return encoded
}

// DecodeParams returns the parameters of the plugin name, if they are sound.
func DecodeParams(name string, encoded []*pluginv1.Param) (params []param.Param, err error) {
	for _, e := range encoded {
		// A later plugin's type stays a string, and the plugin checks its values.
		p := param.Param{Name: e.GetName(), Type: param.String, Default: e.GetDefault(), Help: e.GetHelp(), PerPool: e.GetPerPool()}
		for t, name := range typeNames {
			if name == e.GetType() {
				p.Type, p.Choices = t, e.GetChoices()
			}
		}
		params = append(params, p)
	}
	return params, CheckParams(name, params)
}

// CheckParams reports what is wrong with the declarations of the plugin name.
func CheckParams(name string, params []param.Param) error {
	seen := map[string]bool{name + ".priority": true}
	for _, p := range params {
		if !strings.HasPrefix(p.Name, name+".") {
			return fmt.Errorf("%w: parameter %.80q does not begin with %q", mpool.ErrInvalid, p.Name, name+".")
		}
		if seen[p.Name] {
			return fmt.Errorf("%w: parameter %.80q is declared already", mpool.ErrInvalid, p.Name)
		}
		seen[p.Name] = true
	}
	_, err := DecodeSettings(nil, params)
	return err
}

// EncodeSettings returns what the user has set of params.
func EncodeSettings(v param.Values, params []param.Param) *pluginv1.Settings {
	s := &pluginv1.Settings{Pool: v.Pool(), Values: map[string][]byte{}}
	for _, p := range params {
		if v.IsSet(p.Name) {
			s.Values[p.Name] = []byte(plainValue(v, p))
		}
	}
	return s
}

// plainValue has one spelling for each value, so that a plugin need not know those
// that config files have, or will have.
func plainValue(v param.Values, p param.Param) string {
	switch p.Type {
	case param.Bool:
		return strconv.FormatBool(v.Bool(p.Name))
	case param.Int:
		return strconv.Itoa(v.Int(p.Name))
	case param.Size:
		return strconv.Itoa(v.Size(p.Name))
	case param.Duration:
		return fmt.Sprintf("%dns", v.Duration(p.Name).Nanoseconds())
	case param.List:
		return strings.Join(v.List(p.Name), ",")
	case param.FileMode:
		return fmt.Sprintf("0%03o", uint32(v.FileMode(p.Name)))
	default:
		return v.String(p.Name)
	}
}

// DecodeSettings is the inverse of [EncodeSettings], but for the origins.
func DecodeSettings(s *pluginv1.Settings, params []param.Param) (param.Values, error) {
	given := map[string]param.Given{}
	for _, name := range slices.Sorted(maps.Keys(s.GetValues())) {
		given[spelling.Fold(name)] = param.Given{Key: name, Text: string(s.GetValues()[name]), Origin: param.Origin{Place: "Set " + name}}
	}
	v, found := param.Read(s.GetPool(), func(p param.Param) param.Given { return given[spelling.Fold(p.Name)] }, params...)
	return v, found.Err()
}
