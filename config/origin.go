package config

import "github.com/mcapool/mcapool/internal/keys"

// An Origin is where a value was set. The zero Origin is the default.
type Origin struct{ at keys.Origin }

// String returns "pools.yaml:7", "environment MPOOL_SM_SIZE",
// "Set mpool_sm_size" or "default".
func (o Origin) String() string { return o.at.String() }
