package wire

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/plugin/internal/pluginv1"
)

// typeNames are part of the protocol, and must not change if the manual renames a type.
var typeNames = map[config.Type]string{
	config.String: "string", config.Bool: "bool", config.Int: "int", config.Size: "size",
	config.Duration: "duration", config.List: "list", config.FileMode: "mode",
}

// EncodeParams is the inverse of [DecodeParams].
func EncodeParams(params []config.Param) (encoded []*pluginv1.Param) {
	for _, p := range params {
		encoded = append(encoded, &pluginv1.Param{
			Name: p.Name, Type: typeNames[p.Type], Default: p.Default, Help: p.Help, Choices: p.Choices, PerPool: p.PerPool,
		})
	}
	return encoded
}

// DecodeParams returns the parameters of the plugin name, if they are sound.
func DecodeParams(name string, encoded []*pluginv1.Param) (params []config.Param, err error) {
	for _, e := range encoded {
		// A later plugin's type stays a string, and the plugin checks its values.
		p := config.Param{Name: e.GetName(), Type: config.String, Default: e.GetDefault(), Help: e.GetHelp(), PerPool: e.GetPerPool()}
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
func CheckParams(name string, params []config.Param) error {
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
	_, err := new(config.Config).Resolve("", params...)
	return err
}

// EncodeSettings returns what the user has set of params.
func EncodeSettings(v config.Values, params []config.Param) *pluginv1.Settings {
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
func plainValue(v config.Values, p config.Param) string {
	switch p.Type {
	case config.Bool:
		return strconv.FormatBool(v.Bool(p.Name))
	case config.Int:
		return strconv.Itoa(v.Int(p.Name))
	case config.Size:
		return strconv.Itoa(v.Size(p.Name))
	case config.Duration:
		return fmt.Sprintf("%dns", v.Duration(p.Name).Nanoseconds())
	case config.List:
		return strings.Join(v.List(p.Name), ",")
	case config.FileMode:
		return fmt.Sprintf("0%03o", uint32(v.FileMode(p.Name)))
	default:
		return v.String(p.Name)
	}
}

// DecodeSettings is the inverse of [EncodeSettings], but for the origins.
func DecodeSettings(s *pluginv1.Settings, params []config.Param) (config.Values, error) {
	prefix := "mpool."
	if s.GetPool() != "" {
		prefix = "pools." + s.GetPool() + "."
	}
	var sources []config.Source
	for _, name := range slices.Sorted(maps.Keys(s.GetValues())) {
		sources = append(sources, config.Set(prefix+name, string(s.GetValues()[name])))
	}
	cfg, err := config.Load(sources...)
	if err != nil {
		return config.Values{}, err
	}
	return cfg.Resolve(s.GetPool(), params...)
}
