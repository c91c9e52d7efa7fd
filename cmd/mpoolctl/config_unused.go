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
	ours := map[string]bool{}
	for _, name := range declared {
		component, _, _ := strings.Cut(name, ".")
		ours[spelling.Fold(component)], ours[spelling.Fold(name)] = true, true
	}
	delete(ours, "debug") // many applications have their own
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
	for _, d := range pools {
		for _, c := range d.Components {
			for _, s := range c.Settings {
				if s.Key == "" || slices.ContainsFunc(d.Settings, func(common config.Setting) bool { return common.Key == s.Key }) {
					continue // a default, or the size of whichever component is chosen
				}
				note := fmt.Sprintf("%v: %s has no effect, since no pool that reads it gets %s; set components, or remove it", s.Origin, s.Key, c.Name)
				if _, seen := used[note]; !seen {
					notes = append(notes, note)
				}
				pins := (s.Name == "rdma.device" || s.Name == "rdma.relaxed_ordering") && spelling.Fold(d.Values.String("registrar")) == c.Name
				ranks := s.Name == c.Name+".priority" && !c.LeftOut
				used[note] = used[note] || pins || ranks || mayGet(d, c.Name)
			}
		}
	}
	return slices.DeleteFunc(notes, func(note string) bool { return used[note] })
}

// mayGet reports whether a pool may get the named component on some machine: it
// is listed, or else none that can run here comes before it.
func mayGet(d registry.Description, name string) bool {
	list := d.Values.List("components")
	for _, c := range d.Components {
		if c.Name == name || c.Name == d.Selected && (len(list) == 0 || strings.HasPrefix(list[0], "^")) {
			return c.Name == name && !c.LeftOut
		}
	}
	return false
}
