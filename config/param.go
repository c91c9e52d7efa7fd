package config

import "github.com/mcapool/mcapool/config/param"

type (
	// A Param declares a parameter.
	Param = param.Param
	// A Type says how a parameter's text is read.
	Type = param.Type
	// Values are one pool's parameters, already checked.
	Values = param.Values
	// A Setting is a parameter with its value in one pool.
	Setting = param.Setting
	// An Origin is where a value was set.
	Origin = param.Origin
	// Mistakes is everything found wrong in one pass.
	Mistakes = param.Mistakes
)

// The types of parameter, and the [Duration] that is spelt "never".
const (
	String   = param.String
	Bool     = param.Bool
	Int      = param.Int
	Size     = param.Size
	Duration = param.Duration
	List     = param.List
	FileMode = param.FileMode
	Never    = param.Never
)
