package main

import (
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/registry"
)

// demoConfig is the user's configuration with the demo's own defaults: the sm
// component, and a segment that no other program opens.
func demoConfig(flags *configFlags) (*config.Config, error) {
	for _, path := range append([]string{os.Getenv("MPOOL_CONFIG")}, flags.files...) {
		if info, err := os.Stat(path); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
			return nil, fmt.Errorf("%s is a pipe, and the demo reads its configuration twice: save it in a file", path)
		}
	}
	cfg, err := flags.load()
	if err != nil {
		return nil, err
	}
	description, err := registry.Describe(cfg, flags.pool)
	if err != nil {
		return nil, err
	}
	given := givenParams(description)

	var overrides []config.Source
	ranked := slices.ContainsFunc(given, func(name string) bool { return strings.HasSuffix(name, ".priority") })
	if !ranked && !slices.Contains(given, "components") {
		overrides = append(overrides, flags.set("components", "sm"))
	}
	if !slices.Contains(given, "sm.name") {
		// Process ids repeat among containers that share /dev/shm.
		overrides = append(overrides, flags.set("sm.name", "demo-"+strings.ToLower(rand.Text()[:12])))
		// Nobody else will create a segment of that name, or come back for it.
		if slices.Contains(given, "sm.create") {
			overrides = append(overrides, flags.set("sm.create", "true"))
		}
		if slices.Contains(given, "sm.persist") {
			overrides = append(overrides, flags.set("sm.persist", "false"))
		}
	}
	return flags.load(overrides...)
}

// givenParams returns the names of the parameters that the user gave a value.
func givenParams(d registry.Description) []string {
	settings := d.Settings
	for _, c := range d.Components {
		settings = slices.Concat(settings, c.Settings)
	}
	var names []string
	for _, s := range settings {
		if s.Origin != (config.Origin{}) && s.Value != "" {
			names = append(names, s.Name)
		}
	}
	return names
}
