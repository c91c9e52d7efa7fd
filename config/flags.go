package config

import (
	"maps"
	"slices"

	"github.com/mcapool/mcapool/config/internal/syntax"
	"github.com/mcapool/mcapool/internal/keys"
)

// Flags reads the command-line flags that the user gave, by their names without
// the leading dashes: mpool-sm-size, mpool.sm.size or pools.frames.sm.size.
// Other names are the application's. Flags win over all but [Set], so leave out
// those that only have their default. Package pflags does this for a pflag set.
func Flags(given map[string]string) Source {
	return Source{[]layer{{rankFlags, func(found *keys.Mistakes) []keys.Entry {
		var entries []keys.Entry
		for _, name := range slices.Sorted(maps.Keys(given)) {
			if path := dotted(name); keys.Ours(path[0]) && name != "pools" {
				entries = appendEntry(entries, syntax.Entry{Path: path, Text: given[name]}, keys.Origin{Place: "flag --" + name}, found)
			}
		}
		// The application may well have a flag such as --mpool-config.
		for i := range entries {
			entries[i].Ambient = true
		}
		return entries
	}}}}
}
