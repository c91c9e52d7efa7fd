// Package registry opens the pool that a configuration asks for.
//
// Components register themselves when they are imported. [Open] checks the
// configuration, orders the candidates and takes the first that can run here;
// [Describe] tells what it would do.
package registry

import (
	"github.com/mcapool/mcapool/config"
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
	Params []config.Param
	// Available says why the component cannot run here. Nil means it always can.
	Available func(config.Values) error
	// Validate, if set, reports what Open would refuse, and changes nothing on the
	// machine. [Open] calls it before Open, and [Describe] calls it too, with a
	// Registrar that may be a stand-in. Join several mistakes with errors.Join.
	// The registry makes each match mpool.ErrInvalid, unless it is mpool.ErrUnavailable.
	Validate func(config.Values, base.Options) error
	// Open makes a pool. An error that matches mpool.ErrUnavailable lets the next
	// candidate try. If an error mentions a parameter by its full name, the
	// registry adds where that was set.
	Open func(config.Values, base.Options) (mpool.Mpool, error)
}

// A Registrar is a way to pin memory that the parameter "registrar" can name.
// It may have the name and the parameters of a [Component].
type Registrar struct {
	Name string
	Help string
	// Params have names that begin with Name and a dot.
	Params []config.Param
	// Available says why the registrar cannot run here. Nil means it always can.
	Available func(config.Values) error
	// Open makes a registrar for one pool. If that is an io.Closer, it is closed
	// when the pool is finalized or fails to open.
	Open func(config.Values) (base.Registrar, error)
}

// Register adds a component, usually from an init function. One that is
// malformed or a duplicate makes [Open] and [Describe] fail.
func Register(c Component) { linked.addComponent(c) }

// RegisterRegistrar adds a registrar, as [Register] adds a component.
func RegisterRegistrar(r Registrar) { linked.addRegistrar(r) }
