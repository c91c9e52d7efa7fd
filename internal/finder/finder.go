// Package finder is how package plugin gives the registry components that are not
// linked in, without either importing the other.
package finder

import (
	"log/slog"
	"slices"
	"sync"

	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/registry/component"
)

// A Finder supplies components that are not linked in, as package plugin does. What
// it finds holds for one call of registry.Open or Describe, and a component that is
// linked in wins over one of the same name.
//
// Loading may be costly, so Open loads a component only when its turn comes, or
// to rank a list by priority. One that is neither listed in "components" nor
// given a priority comes after all that are, and after all that are linked in.
type Finder struct {
	Name string
	// Params have names that begin with Name and a dot. Nothing is loaded while a
	// mistake in the configuration may concern one of them.
	Params []param.Param
	// List returns the names of the components, and says where it looked, for a
	// user who asks for another. It is called at every Open.
	List func(param.Values) (names []string, searched string)
	// Load returns a listed component, and a function to call when Available and
	// Open will not be called again. An error that matches mpool.ErrUnavailable
	// makes the component unavailable; any other ends the selection. Calls may
	// overlap, and the logger may be nil.
	Load func(v param.Values, name string, logger *slog.Logger) (c component.Component, release func(), err error)
}

var (
	mu      sync.Mutex
	finders []Finder
)

// Register adds a finder, from an init function.
func Register(f Finder) {
	mu.Lock()
	defer mu.Unlock()
	finders = append(finders, f)
}

// Registered returns all that have been added, in order.
func Registered() []Finder {
	mu.Lock()
	defer mu.Unlock()
	return slices.Clone(finders)
}
