package registry

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/mcapool/mcapool/config"
	locks "github.com/mcapool/mcapool/internal/mlock"
	"github.com/mcapool/mcapool/internal/numa"
	"github.com/mcapool/mcapool/internal/topology"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

const (
	paramComponents  = "components"
	paramSize        = "size"
	paramQuota       = "quota"
	paramAllocator   = "allocator"
	paramRegistrar   = "registrar"
	paramAccess      = "access"
	paramLeavePinned = "leave_pinned"
	paramCacheSize   = "cache_size"
	paramCacheCount  = "cache_count"
	paramNUMAPolicy  = "numa_policy"
	paramNUMANodes   = "numa_nodes"
	paramDebug       = "debug"
	paramProfile     = "debug_profile"

	// noRegistrar lets a named pool undo the registrar of "mpool".
	noRegistrar = "none"
	// noPolicy does the same for its NUMA placement.
	noPolicy = "none"
)

// commonParams are the parameters of every pool, whatever its component.
var commonParams = []config.Param{{
	Name: paramComponents, Type: config.List,
	Help: "components to try in order, or after ^ those to leave out; all of them by priority if empty",
}, {
	Name: paramSize, Type: config.Size, Default: "0",
	Help: "sets NAME.size for whichever component is chosen, and is rounded up as that is; 0 leaves NAME.size alone",
}, {
	Name: paramQuota, Type: config.Size, Default: "0",
	Help: "the most that this peer may have allocated and not yet freed or sent; 0 for no limit",
}, {
	Name: paramAllocator, Type: config.String, Default: string(base.Bucket),
	Choices: []string{string(base.Bucket), string(base.Direct)},
	Help:    "how pages are cut: bucket keeps size classes, direct maps a region for each buffer",
}, {
	Name: paramRegistrar, Type: config.String,
	Help: "what pins every allocation, such as mlock; nothing if empty or none",
}, {
	Name: paramAccess, Type: config.List,
	Choices: []string{"local_write", "remote_read", "remote_write", "remote_atomic"},
	Help:    "rights to pinned allocations, beyond local reads and writes",
}, {
	Name: paramLeavePinned, Type: config.Bool, Default: "true",
	Help: "pin regions once; off gives a pool that pins the direct allocator, so that Alloc pins and Free unpins",
}, {
	Name: paramCacheSize, Type: config.Size, Default: "0",
	Help: "the most bytes that the registration cache keeps pinned; 0 for no limit",
}, {
	Name: paramCacheCount, Type: config.Int, Default: "0",
	Help: "the most pins that the registration cache keeps; 0 for no limit",
}, {
	Name: paramNUMAPolicy, Type: config.String,
	Choices: []string{string(base.Bind), string(base.Prefer), string(base.Interleave), noPolicy},
	Help:    "how pages are spread over numa_nodes; bind if only those are set",
}, {
	Name: paramNUMANodes, Type: config.List,
	Help: "the nodes that pages come from: numbers and ranges such as 0-1, all, or device for the registrar's",
}, {
	Name: paramDebug, Type: config.Bool, Default: "false",
	Help: "give leaks their stacks, and detect overruns and writes after free; slow",
}, {
	Name: paramProfile, Type: config.String,
	Help: "a file for a pprof profile of live buffers, with %p for the process ID, %h for the host and %r for a random tag; turns debug on unless that is set",
}}

func priorityParam(c Component) config.Param {
	return config.Param{
		Name: c.Name + ".priority", Type: config.Int, Default: strconv.Itoa(c.Priority),
		Help: "rank among the candidates, highest first",
	}
}

// commonOptions fills in all but the registrar, which has to be opened.
func commonOptions(v config.Values) (base.Options, error) {
	opts := base.Options{
		Allocator:  base.Allocator(v.String(paramAllocator)),
		Quota:      v.Size(paramQuota),
		CacheSize:  v.Size(paramCacheSize),
		CacheCount: v.Int(paramCacheCount),
		Debug:      v.Bool(paramDebug),
	}
	if opts.Debug || !v.IsSet(paramDebug) {
		opts.DebugProfile = v.String(paramProfile)
	}
	// A component may bring its own registrar, so only package base knows whether the pool pins.
	if opts.UnpinOnFree = !v.Bool(paramLeavePinned); opts.UnpinOnFree && !v.IsSet(paramAllocator) {
		opts.Allocator = ""
	}
	for _, name := range v.List(paramAccess) {
		for right := mpool.LocalWrite; right <= mpool.RemoteAtomic; right <<= 1 {
			if right.String() == name {
				opts.Access |= right
			}
		}
	}
	var err error
	opts.NUMA, err = numaOptions(v)
	return opts, err
}

func numaOptions(v config.Values) (n base.NUMA, err error) {
	if n.Policy = base.NUMAPolicy(v.String(paramNUMAPolicy)); n.Policy == noPolicy {
		return base.NUMA{}, nil
	}
	switch list := strings.Join(v.List(paramNUMANodes), ","); strings.ToLower(list) {
	case "":
	case "device":
		n.FollowDevice = true
	case "all":
		n.Nodes, err = numa.Allowed()
	default:
		if n.Nodes, err = topology.ParseNodes(list); err != nil {
			err = fmt.Errorf("%w: numa_nodes: %w: write a list such as 0-1,4, or all, or device", mpool.ErrInvalid, err)
		}
	}
	return n, err
}

// placementAvailable says why no component could place its pages as v asks.
func placementAvailable(v config.Values) error {
	n, err := numaOptions(v)
	if errors.Is(err, mpool.ErrUnavailable) {
		return err
	}
	return numa.Available(n.Policy, n.Nodes, n.FollowDevice)
}

var mlock = Registrar{
	Name:      "mlock",
	Help:      "keeps pages in memory; it has no keys and allows no remote access",
	Available: func(config.Values) error { return locks.Available() },
	Open:      func(config.Values) (base.Registrar, error) { return base.Mlock(), nil },
}
