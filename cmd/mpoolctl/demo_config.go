package main

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/keys"
	"github.com/mcapool/mcapool/registry"
)

// demoConfig is the user's configuration with the demo's own defaults: the sm
// component, and a segment that no other program opens. The notes name the
// user's settings that such a segment cannot have.
func demoConfig(flags *configFlags) (cfg *config.Config, notes []string, err error) {
	if cfg, err = flags.load(); err != nil {
		return nil, nil, err
	}
	description, err := registry.Describe(cfg, flags.pool)
	if err != nil {
		return nil, nil, err
	}
	given := givenSettings(description)
	has := func(suffix string) bool {
		return slices.ContainsFunc(given, func(s config.Setting) bool { return strings.HasSuffix("."+s.Name, "."+suffix) })
	}

	var overrides []config.Source
	if !has("priority") && !has("components") {
		overrides = append(overrides, flags.set("components", "sm"))
	}
	if !has("sm.name") {
		// Process ids repeat among containers that share /dev/shm.
		overrides = append(overrides, flags.set("sm.name", "demo-"+strings.ToLower(rand.Text()[:12])))
		// Nobody else will create a segment of that name, or come back for it.
		needed := map[string]bool{"sm.create": true, "sm.persist": false}
		for _, s := range given {
			want, ok := needed[s.Name]
			if !ok {
				continue
			}
			values, err := cfg.Resolve(flags.pool, s.Param)
			if err != nil {
				return nil, nil, err
			}
			if values.Bool(s.Name) != want {
				overrides = append(overrides, flags.set(s.Name, strconv.FormatBool(want)))
				notes = append(notes, fmt.Sprintf("%s = %s (%v) is not applied to the demo's own segment; set sm.name to apply it",
					s.Name, s.Value, s.Origin))
			}
		}
	}
	top, err := config.Load(overrides...)
	if err != nil {
		return nil, nil, err
	}
	// The user's files are not read again, since one may be a pipe.
	both, err := (*keys.Set)(cfg).Under((*keys.Set)(top))
	return (*config.Config)(both), notes, err
}

// givenSettings returns the parameters that the user gave a value.
func givenSettings(d registry.Description) []config.Setting {
	return slices.DeleteFunc(settingsOf(d), func(s config.Setting) bool { return s.Origin == config.Origin{} || s.Value == "" })
}
