package config

import "fmt"

// An Origin is where a value was set. The zero Origin is the default.
type Origin struct {
	place string
	line  int
}

// String returns "pools.yaml:7", "environment MPOOL_SM_SIZE",
// "Set mpool_sm_size" or "default".
func (o Origin) String() string {
	switch {
	case o.place == "":
		return "default"
	case o.line > 0:
		return fmt.Sprintf("%s:%d", printable(o.place), o.line)
	}
	return printable(o.place)
}
