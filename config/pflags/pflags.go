// Package pflags configures pools from an application's pflag or cobra flags.
// It stands apart from package config so that other programs do not link pflag.
package pflags

import (
	"strings"

	"github.com/spf13/pflag"

	"github.com/mcapool/mcapool/config"
)

// Source is [config.Flags] for the flags in set that the user gave. A flag's
// default is never read. Call it once the command line is parsed.
func Source(set *pflag.FlagSet) config.Source {
	if set == nil {
		return config.Source{}
	}
	given := map[string]string{}
	// Visit would miss cobra's persistent flags, which another set parses.
	set.VisitAll(func(f *pflag.Flag) {
		if !f.Changed {
			return
		}
		if list, ok := f.Value.(pflag.SliceValue); ok {
			given[f.Name] = strings.Join(list.GetSlice(), ",")
		} else {
			given[f.Name] = f.Value.String()
		}
	})
	return config.Flags(given)
}
