//go:build !linux || !cgo

package verbs

import (
	"fmt"
	"runtime"
	"unsafe"

	"github.com/mcapool/mcapool/mpool"
)

// Load says why this build has no verbs.
func Load() error {
	if runtime.GOOS != "linux" {
		return fmt.Errorf("%w: RDMA needs Linux, and this is %s", mpool.ErrUnavailable, runtime.GOOS)
	}
	return fmt.Errorf("%w: this program was built without cgo, which libibverbs needs: build it with CGO_ENABLED=1 and a C compiler", mpool.ErrUnavailable)
}

// Open fails as [Load] does.
func Open(string) (Domain, error) { return Domain{}, Load() }

// Device returns nothing.
func (Domain) Device() Device { return Device{} }

// Limits fails as [Load] does.
func (Domain) Limits() (Limits, error) { return Limits{}, Load() }

// Close fails as [Load] does.
func (Domain) Close() error { return Load() }

// Register fails as [Load] does.
func (Domain) Register([]byte, mpool.Access, bool) (Region, error) { return Region{}, Load() }

// Deregister fails as [Load] does.
func Deregister(unsafe.Pointer) error { return Load() }
