// Package registry opens the pool that a configuration asks for.
//
// Components register themselves when they are imported. [Open] checks the
// configuration, orders the candidates and takes the first that can run here;
// [Describe] tells what it would do.
package registry

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/finder"
	"github.com/mcapool/mcapool/internal/spelling"
	"github.com/mcapool/mcapool/registry/component"
)

type (
	// A Component is a kind of pool.
	Component = component.Component
	// A Registrar is a way to pin memory that the parameter "registrar" can name.
	Registrar = component.Registrar
)

// Register is [component.Register], which a component can call without linking
// the parsers of config files.
func Register(c Component) { component.Register(c) }

// RegisterRegistrar is [component.RegisterRegistrar].
func RegisterRegistrar(r Registrar) { component.RegisterRegistrar(r) }

// The names in this module, each in the package mpool/NAME.
var (
	builtinComponents = []string{"anon", "hugepage", "rdma", "sm"}
	builtinRegistrars = []string{"rdma"}
)

const (
	builtinFinder       = "plugin"
	builtinRegistrarKey = "rdma_device"
)

// registered is replaced by tests.
var registered = func() ([]Component, []Registrar, []finder.Finder) {
	components, registrars := component.Registered()
	return components, registrars, finder.Registered()
}

// A catalog is what this program has imported, by folded names.
type catalog struct {
	components map[string]Component
	registrars map[string]Registrar
	finders    []finder.Finder
	params     []config.Param
}

func newCatalog() (catalog, error) {
	components, registrars, finders := registered()
	c := catalog{map[string]Component{}, map[string]Registrar{}, finders, slices.Clone(commonParams)}
	var faults config.Mistakes
	seen := map[string]bool{}
	admit := func(kind, name string, params []config.Param, opens bool) {
		err := c.declare(name, params, opens)
		if seen[kind+spelling.Fold(name)] {
			err = errors.New("it is registered twice")
		}
		if seen[kind+spelling.Fold(name)] = true; err != nil {
			faults.Add(config.Origin{}, "registering %s %q: %w", kind, name, err)
		}
	}
	for _, comp := range components {
		comp.Params = append([]config.Param{priorityParam(comp)}, comp.Params...)
		admit("component", comp.Name, comp.Params, comp.Open != nil)
		c.components[spelling.Fold(comp.Name)] = comp
	}
	for _, r := range append([]Registrar{mlock}, registrars...) {
		admit("registrar", r.Name, r.Params, r.Open != nil)
		c.registrars[spelling.Fold(r.Name)] = r
	}
	for _, f := range finders {
		admit("finder", f.Name, f.Params, f.List != nil && f.Load != nil)
	}
	return c, faults.Err()
}

func checkName(name string) error {
	switch {
	case !spelling.IsName(name):
		return errors.New(`is not lower-case letters, digits, "_" and "-"`)
	case name == noRegistrar || strings.HasPrefix(spelling.Fold(name)+"_", "pools_"):
		return errors.New("is reserved")
	}
	return nil
}

// declare adds the parameters of a sound component, registrar or finder.
func (c *catalog) declare(name string, params []config.Param, opens bool) error {
	if err := checkName(name); err != nil {
		return fmt.Errorf("the name %w", err)
	}
	if !opens {
		return errors.New("it has no Open function")
	}
	if _, err := new(config.Config).Resolve("", params...); err != nil {
		return mistakesOf(err)[0]
	}
	all := slices.Clip(c.params)
	for _, p := range params {
		folded := spelling.Fold(p.Name)
		switch i := slices.IndexFunc(all, func(q config.Param) bool { return len(q.Name) == len(folded) && spelling.Fold(q.Name) == folded }); {
		case !strings.HasPrefix(p.Name, name+"."):
			return fmt.Errorf("parameter %.80q does not begin with %q", p.Name, name+".")
		case i < 0:
			all = append(all, p)
		case !reflect.DeepEqual(all[i], p):
			return fmt.Errorf("parameter %.80q clashes with an earlier declaration of %s", p.Name, all[i].Name)
		}
	}
	c.params = all
	return nil
}

// mistakesOf returns those in an error from package config, or none for nil.
func mistakesOf(err error) config.Mistakes {
	found, _ := errors.AsType[config.Mistakes](err)
	return found
}
