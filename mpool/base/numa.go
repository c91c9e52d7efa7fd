package base

// A NUMAPolicy says how a pool's pages are spread over nodes.
type NUMAPolicy string

const (
	// Bind takes pages from the nodes and from no others.
	Bind NUMAPolicy = "bind"
	// Prefer takes pages from the nodes while they have some, then from others.
	Prefer NUMAPolicy = "prefer"
	// Interleave takes pages from the nodes in turn.
	Interleave NUMAPolicy = "interleave"
)

// NUMA places a pool's pages. The zero value leaves that to the kernel.
type NUMA struct {
	// Policy is Bind if it is empty and there are nodes.
	Policy NUMAPolicy

	// Nodes are the nodes' numbers. Interleave takes none to mean all.
	Nodes []int

	// FollowDevice takes, in place of Nodes, the node of the registrar's device.
	// The registrar must have the method
	//
	//	NUMANode() (node int, known bool)
	FollowDevice bool
}
