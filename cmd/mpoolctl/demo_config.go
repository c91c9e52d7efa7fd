package main

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mcapool/mcapool/config"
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
	values := description.Values
	var overrides []config.Source
	ranked := slices.ContainsFunc(description.Components, func(c registry.Candidate) bool { return c.LeftOut || values.IsSet(c.Name+".priority") })
	if !ranked && len(values.List("components")) == 0 {
		overrides = append(overrides, flags.set("components", "sm"))
	}
	if values.String("sm.name") == "" {
		// Process ids repeat among containers that share /dev/shm.
		overrides = append(overrides, flags.set("sm.name", "demo-"+strings.ToLower(rand.Text()[:12])))
		// Nobody else will create a segment of that name, or come back for it.
		needed := map[string]bool{"sm.create": true, "sm.persist": false}
		for _, s := range values.Settings() {
			if want, ok := needed[s.Name]; ok && values.Bool(s.Name) != want {
				overrides = append(overrides, flags.set(s.Name, strconv.FormatBool(want)))
				notes = append(notes, fmt.Sprintf("%s = %s (%v) is not applied to the demo's own segment; set sm.name to apply it",
					s.Name, s.Value, s.Origin))
			}
		}
	}
	// The user's files are not read again, since one may be a pipe.
	cfg, err = cfg.With(overrides...)
	return cfg, notes, err
}
