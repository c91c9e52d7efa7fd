//go:build !linux && !darwin

package sys

import (
	"fmt"
	"runtime"

	"github.com/mcapool/mcapool/mpool"
)

// Mappable returns why this system cannot map memory.
func Mappable() error {
	return fmt.Errorf("%w: off-heap memory needs Linux or macOS, and this is %s", mpool.ErrUnavailable, runtime.GOOS)
}

// MapPrivate is unavailable.
func MapPrivate(int, int) ([]byte, error) { return nil, Mappable() }

// MapSparse is unavailable.
func MapSparse(int) ([]byte, error) { return nil, Mappable() }

// Unmap is unavailable.
func Unmap([]byte) error { return Mappable() }

// Discard is unavailable.
func Discard([]byte) error { return Mappable() }

// Lock is unavailable.
func Lock([]byte) error { return Mappable() }

// Unlock is unavailable.
func Unlock([]byte) error { return Mappable() }

// MemlockLimit describes a limit that this system lacks.
func MemlockLimit() string { return "unknown" }

// AvoidHugePages has none to avoid.
func AvoidHugePages([]byte) {}

// Resident is unavailable.
func Resident([]byte) (int, error) { return 0, Mappable() }
