// Package numa validates a pool's NUMA policy and applies it to memory.
package numa

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/mcapool/mcapool/internal/topology"
	"github.com/mcapool/mcapool/mpool"
)

const (
	bind       = "bind"
	prefer     = "prefer"
	interleave = "interleave"
)

// Placement is a policy that the kernel accepts. The zero value places nothing.
type Placement struct {
	policy string
	nodes  []int // in order
}

// IsSet reports whether p places anything.
func (p Placement) IsSet() bool { return p.policy != "" }

// Bound returns the only nodes that pages may come from, or nil if any will do.
func (p Placement) Bound() []int {
	if p.policy != bind {
		return nil
	}
	return p.nodes
}

func (p Placement) String() string {
	return fmt.Sprintf("numa_policy %s with numa_nodes %s", p.policy, topology.FormatNodes(p.nodes))
}

type nodeReporter interface{ NUMANode() (int, bool) }

// Check reports what [Resolve] would refuse on any machine.
func Check[Policy ~string](policy Policy, nodes []int, followDevice bool, registrar any) error {
	_, hasDevice := registrar.(nodeReporter)
	switch {
	case policy != "" && policy != bind && policy != prefer && policy != interleave:
		return invalid("numa_policy is %.40q: use %s, %s or %s", policy, bind, prefer, interleave)
	case followDevice && len(nodes) > 0:
		return invalid("numa_nodes is both device and %s: choose one", topology.FormatNodes(nodes))
	case followDevice && !hasDevice:
		return invalid("numa_nodes is device, but the pool's registrar has none: set registrar to rdma, or name the nodes")
	case !followDevice && len(nodes) == 0 && policy != "" && policy != interleave:
		return invalid("numa_policy is %s, but numa_nodes is empty: name nodes such as 0 or 0-1", policy)
	}
	return nil
}

// Resolve turns the fields of a base.NUMA, and the pool's registrar, into a placement.
func Resolve[Policy ~string](policy Policy, nodes []int, followDevice bool, registrar any) (Placement, error) {
	if policy == "" && len(nodes) == 0 && !followDevice {
		return Placement{}, nil
	}
	if err := Check(policy, nodes, followDevice, registrar); err != nil {
		return Placement{}, err
	}
	p := Placement{policy: cmp.Or(string(policy), bind), nodes: slices.Compact(slices.Sorted(slices.Values(nodes)))}
	allowed, err := Allowed()
	if err != nil {
		return Placement{}, err
	}
	if device, ok := registrar.(nodeReporter); ok && followDevice {
		if p.nodes, err = nodeOf(device.NUMANode); err != nil {
			return Placement{}, err
		}
	} else if len(nodes) == 0 {
		p.nodes = allowed
	}
	// The kernel would silently drop such a node, if another remains.
	for _, node := range p.nodes {
		if !slices.Contains(allowed, node) {
			return Placement{}, invalid("numa_nodes has node %d, which has no memory that this process may use: choose from %s",
				node, topology.FormatNodes(allowed))
		}
	}
	return p, p.probe()
}

// Available says why no policy can be applied here, or why this one cannot. Mistakes in
// it are left to [Check] and [Resolve].
func Available[Policy ~string](policy Policy, nodes []int, followDevice bool) error {
	if followDevice { // whose node is not known yet
		policy, nodes = interleave, nil
	}
	if _, err := Resolve(policy, nodes, false, nil); errors.Is(err, mpool.ErrUnavailable) {
		return err
	}
	return nil
}

func nodeOf(device func() (int, bool)) ([]int, error) {
	if node, known := device(); known {
		return []int{node}, nil
	}
	// Firmware often names no node where there is only one.
	all := topology.Nodes()
	if len(all) == 1 {
		return all, nil
	}
	return nil, fmt.Errorf("%w: numa_nodes is device, but the kernel does not say which node the device is on: choose from %s",
		mpool.ErrUnavailable, topology.FormatNodes(all))
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", mpool.ErrInvalid, fmt.Sprintf(format, args...))
}
