// Package component is where a kind of pool registers itself for package registry.
// It reads no configuration, so a component that imports it links no parser.
package component

import (
	"slices"
	"sync"

	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

// A Component is a kind of pool.
type Component struct {
	// Name is lower-case letters, digits, "_" and "-".
	Name string
	Help string
	// Priority orders the candidates, highest first, when no list does. It is
	// the default of the parameter NAME.priority.
	Priority int
	// Params have names that begin with Name and a dot. If none is the PoolSize,
	// the component refuses a pool that sets "size".
	Params []param.Param
	// Available says why the component cannot run here. Nil means it always can.
	Available func(param.Values) error
	// Validate, if set, reports what Open would refuse, and changes nothing on the
	// machine. registry.Open calls it before Open, and so does registry.Describe, with a
	// Registrar that may be a stand-in. Join several mistakes with errors.Join.
	// The registry makes each match mpool.ErrInvalid, unless it is mpool.ErrUnavailable.
	Validate func(param.Values, base.Options) error
	// Open makes a pool. An error that matches mpool.ErrUnavailable lets the next
	// candidate try. To any other, the registry adds where the user set each
	// parameter of the component, and each that all pools have.
	Open func(param.Values, base.Options) (mpool.Mpool, error)
}

// A Registrar is a way to pin memory that the parameter "registrar" can name.
// It may have the name and the parameters of a [Component].
type Registrar struct {
	Name string
	Help string
	// Params have names that begin with Name and a dot.
	Params []param.Param
	// Available says why the registrar cannot run here. Nil means it always can.
	Available func(param.Values) error
	// Open makes a registrar for one pool. If that is an io.Closer, it is closed
	// when the pool is finalized or fails to open.
	Open func(param.Values) (base.Registrar, error)
}

var (
	mu         sync.Mutex
	components []Component
	registrars []Registrar
)

// Register adds a component, usually from an init function. One that is
// malformed or a duplicate makes registry.Open and Describe fail.
func Register(c Component) { add(&components, c) }

// RegisterRegistrar adds a registrar, as [Register] adds a component.
func RegisterRegistrar(r Registrar) { add(&registrars, r) }

func add[T any](list *[]T, item T) {
	mu.Lock()
	defer mu.Unlock()
	*list = append(*list, item)
}

// Registered returns all that has been added, in order and unchecked.
func Registered() ([]Component, []Registrar) {
	mu.Lock()
	defer mu.Unlock()
	return slices.Clone(components), slices.Clone(registrars)
}
