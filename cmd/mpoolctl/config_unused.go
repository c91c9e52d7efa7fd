package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/spelling"
	"github.com/mcapool/mcapool/registry"
)

// strayKeys names the top-level keys that look like a pool's, such as a component's
// table that has lost its indentation.
func strayKeys(cfg *config.Config, declared []string) (notes []string) {
	ours := map[string]bool{"components": true}
	for _, name := range declared {
		if component, _, dotted := strings.Cut(name, "."); dotted {
			ours[spelling.Fold(component)], ours[spelling.Fold(name)] = true, true
		}
	}
	for _, k := range cfg.Skipped() {
		if ours[k.Name] {
			notes = append(notes, fmt.Sprintf("%v: %s has no effect at the top level; put it under mpool or a named pool", k.Origin, k.Name))
		}
	}
	return notes
}

// unusedKeys names the keys of components that none of the pools which read them can get.
func unusedKeys(pools []registry.Description) (notes []string) {
	used := map[string]bool{}
	note := func(s config.Setting) string { return fmt.Sprintf("%v: %s has no effect", s.Origin, s.Key) }
	for _, d := range pools {
		for _, s := range d.Settings {
			used[note(s)] = true // size is also each component's
		}
		for _, c := range d.Components {
			for _, s := range c.Settings {
				pins := s.Name == "rdma.device" && spelling.Fold(valueOf(d, "registrar")) == c.Name
				ranks := s.Name == c.Name+".priority" && !c.LeftOut
				used[note(s)] = used[note(s)] || s.Key == "" || pins || ranks || mayGet(d, c.Name)
			}
		}
	}
	for _, d := range pools {
		for _, c := range d.Components {
			for _, s := range c.Settings {
				if !used[note(s)] {
					used[note(s)] = true
					notes = append(notes, note(s)+", since no pool that reads it gets "+c.Name+"; set components, or remove it")
				}
			}
		}
	}
	return notes
}

// mayGet reports whether a pool may get the named component on some machine: it
// is listed, or else none that can run here comes before it.
func mayGet(d registry.Description, name string) bool {
	place := func(name string) int {
		return slices.IndexFunc(d.Components, func(c registry.Candidate) bool { return c.Name == name })
	}
	i := place(name)
	if i < 0 || d.Components[i].LeftOut {
		return false
	}
	list := valueOf(d, "components")
	return list != "" && list[0] != '^' || d.Selected == "" || i <= place(d.Selected)
}

// valueOf returns a parameter that every pool has.
func valueOf(d registry.Description, name string) string {
	return d.Settings[slices.IndexFunc(d.Settings, func(s config.Setting) bool { return s.Name == name })].Value
}
