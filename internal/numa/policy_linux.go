package numa

import (
	"errors"
	"fmt"
	"math/bits"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/internal/topology"
	"github.com/mcapool/mcapool/mpool"
)

// From linux/mempolicy.h.
const (
	modePreferred     = 1
	modeBind          = 2
	modeInterleave    = 3
	modePreferredMany = 5

	getAtAddress = 1 << 1
	getAllowed   = 1 << 2

	flagStrict = 1 << 0
	flagMove   = 1 << 1
)

type nodeMask [topology.MaxNodes / bits.UintSize]uint

// maskBits is the maxnode argument. The kernel reads one bit fewer than it is told.
const maskBits = topology.MaxNodes + 1

func (p Placement) mask() (m nodeMask) {
	for _, node := range p.nodes {
		m[node/bits.UintSize] |= 1 << (node % bits.UintSize)
	}
	return m
}

func (p Placement) mode() int32 {
	switch {
	case p.policy == bind:
		return modeBind
	case p.policy == interleave:
		return modeInterleave
	case len(p.nodes) > 1:
		return modePreferredMany
	}
	return modePreferred
}

func getPolicy(addr, flags uintptr) (mode int32, mask nodeMask, err error) {
	_, _, errno := unix.Syscall6(unix.SYS_GET_MEMPOLICY, uintptr(unsafe.Pointer(&mode)), uintptr(unsafe.Pointer(&mask)), maskBits, addr, flags, 0)
	if errno != 0 {
		err = fmt.Errorf("%w: numa_policy and numa_nodes need get_mempolicy: %w%s", mpool.ErrUnavailable, errno, remedies[errno])
	}
	return mode, mask, err
}

var remedies = map[unix.Errno]string{
	unix.EPERM:  ": give the container CAP_SYS_NICE",
	unix.ENOSYS: ": use a kernel with CONFIG_NUMA",
}

// Allowed returns the nodes that have memory and are in this process's cpuset.
func Allowed() ([]int, error) {
	_, mask, err := getPolicy(0, getAllowed)
	var nodes []int
	for node := range topology.MaxNodes {
		if mask[node/bits.UintSize]>>(node%bits.UintSize)&1 != 0 {
			nodes = append(nodes, node)
		}
	}
	return nodes, err
}

func (p Placement) mbind(mem []byte, flags uintptr) error {
	mask := p.mask()
	_, _, errno := unix.Syscall6(unix.SYS_MBIND, raw.Addr(mem), uintptr(len(mem)), uintptr(p.mode()), uintptr(unsafe.Pointer(&mask)), maskBits, flags)
	switch {
	case errno == 0:
		return nil
	case errno == unix.EIO:
		return invalid("%v was asked for, but the memory already lies on other nodes: place it where it is created", p)
	case errno == unix.EINVAL && p.mode() == modePreferredMany:
		return fmt.Errorf("%w: %v needs Linux 5.15: prefer one node", mpool.ErrUnavailable, p)
	}
	return fmt.Errorf("%w%s", sys.Failed(errno, "mbind for %v", p), remedies[errno])
}

// probe makes Open fail, and not the first Alloc, if the kernel will refuse.
func (p Placement) probe() error {
	mem, err := sys.MapPrivate(sys.PageSize, sys.PageSize)
	if err != nil {
		return err
	}
	return errors.Join(p.Apply(mem), sys.Unmap(mem))
}

// Apply places the pages that mem has yet to get. On tmpfs the policy becomes
// the file's, for all who map it; anywhere else it is this mapping's alone.
// mbind(2) says so only of System V segments, which are files of a tmpfs.
func (p Placement) Apply(mem []byte) error { return p.mbind(mem, 0) }

// Move places memory that is backed already.
func (p Placement) Move(mem []byte, pageSize int) error {
	// The kernel sees only pages that are mapped. Device memory cannot be populated, nor moved.
	_ = sys.PopulateRead(mem, pageSize)
	if err := p.mbind(mem, flagMove); err != nil {
		return err
	}
	return p.Check(mem)
}

// Check fails if p binds and a page that mem has mapped lies on another node.
// Huge pages are looked at since Linux 5.7.
func (p Placement) Check(mem []byte) error {
	if p.policy != bind {
		return nil
	}
	return p.mbind(mem, flagStrict)
}

// Governs reports whether p is the policy of mem's first page.
func (p Placement) Governs(mem []byte) (bool, error) {
	mode, mask, err := getPolicy(raw.Addr(mem), getAtAddress)
	return mode == p.mode() && mask == p.mask(), err
}
