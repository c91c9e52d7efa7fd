// Package discovery is the hook through which package plugin adds components to
// the registry.
package discovery

import "log/slog"

// A Finder supplies components that are not linked in. What it finds holds for
// one call of registry.Open or Describe, and a component that is linked in wins
// over one of the same name. The type parameters are config.Param, config.Values
// and registry.Component, which an internal package does not import.
//
// Loading may be costly, so Open loads a component only when its turn comes, or
// to rank a list by priority. One that is neither listed in "components" nor
// given a priority comes after all that are, and after all that are linked in.
type Finder[Param, Values, Component any] struct {
	Name string
	// Params have names that begin with Name and a dot.
	Params []Param
	// List returns the names of the components, and says where it looked, for a
	// user who asks for another. It is called at every Open.
	List func(Values) (names []string, searched string)
	// Load returns a listed component, and a function to call when Available and
	// Open will not be called again. An error that matches mpool.ErrUnavailable
	// makes the component unavailable; any other ends the selection. Calls may
	// overlap, and the logger may be nil.
	Load func(v Values, name string, logger *slog.Logger) (c Component, release func(), err error)
}

// Register adds a [Finder], as registry.Register adds a component. Package
// registry sets it when it is imported.
var Register func(finder any)
