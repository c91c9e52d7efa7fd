package registry

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/spelling"
	"github.com/mcapool/mcapool/mpool"
)

// The names in this module, each in the package mpool/NAME.
var (
	builtinComponents = []string{"anon", "hugepage", "plugin", "rdma", "sm"}
	builtinRegistrars = []string{"rdma"}
)

// linked is what this program has imported.
var linked = newCatalog()

type catalog struct {
	mu sync.Mutex
	contents
}

// contents is keyed by folded names.
type contents struct {
	components map[string]Component
	registrars map[string]Registrar
	finders    []finder
	params     []config.Param
	faults     []error
}

func newCatalog() *catalog {
	c := &catalog{contents: contents{components: map[string]Component{}, registrars: map[string]Registrar{}}}
	if err := c.declare(commonParams); err != nil {
		c.faults = append(c.faults, err)
	}
	c.addRegistrar(mlock)
	return c
}

// snapshot lets components run, and even register others, without the lock.
func (c *catalog) snapshot() contents {
	c.mu.Lock()
	defer c.mu.Unlock()
	return contents{maps.Clone(c.components), maps.Clone(c.registrars), slices.Clone(c.finders), slices.Clone(c.params), slices.Clone(c.faults)}
}

func (c *catalog) addComponent(comp Component) {
	c.mu.Lock()
	defer c.mu.Unlock()
	comp.Params = append([]config.Param{priorityParam(comp)}, comp.Params...)
	_, taken := c.components[spelling.Fold(comp.Name)]
	if c.admit("component", comp.Name, comp.Params, taken, comp.Open != nil) {
		c.components[spelling.Fold(comp.Name)] = comp
	}
}

func (c *catalog) addRegistrar(r Registrar) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, taken := c.registrars[spelling.Fold(r.Name)]
	if c.admit("registrar", r.Name, r.Params, taken, r.Open != nil) {
		c.registrars[spelling.Fold(r.Name)] = r
	}
}

// admit declares the parameters of a sound newcomer, or records its fault.
func (c *catalog) admit(kind, name string, params []config.Param, taken, opens bool) bool {
	err := checkNewcomer(name, params, taken, opens)
	if err == nil {
		err = c.declare(params)
	}
	if err != nil {
		c.faults = append(c.faults, fmt.Errorf("registering %s %q: %w", kind, name, err))
	}
	return err == nil
}

func checkName(name string) error {
	switch {
	case !spelling.IsName(name):
		return invalid(`a name is lower-case letters, digits, "_" and "-"`)
	case name == noRegistrar || strings.HasPrefix(spelling.Fold(name)+"_", "pools_"):
		return invalid("the name is reserved")
	}
	return nil
}

func checkNewcomer(name string, params []config.Param, taken, opens bool) error {
	stray := slices.IndexFunc(params, func(p config.Param) bool { return !strings.HasPrefix(p.Name, name+".") })
	switch err := checkName(name); {
	case err != nil:
		return err
	case taken:
		return invalid("it is registered twice")
	case !opens:
		return invalid("it has no Open function")
	case stray >= 0:
		return invalid("parameter %q does not begin with %q", params[stray].Name, name+".")
	}
	return nil
}

func (c *catalog) declare(params []config.Param) error {
	var errs []error
	for _, p := range params {
		i := slices.IndexFunc(c.params, func(q config.Param) bool { return spelling.Fold(q.Name) == spelling.Fold(p.Name) })
		if i < 0 {
			c.params = append(c.params, p)
		} else if !reflect.DeepEqual(c.params[i], p) {
			errs = append(errs, invalid("parameter %s clashes with an earlier declaration of %s", p.Name, c.params[i].Name))
		}
	}
	return errors.Join(append(errs, malformed(params))...)
}

// malformed reports the declarations that no configuration could satisfy.
func malformed(params []config.Param) error {
	_, err := new(config.Config).Resolve("", params...)
	return err
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", mpool.ErrInvalid, fmt.Sprintf(format, args...))
}
