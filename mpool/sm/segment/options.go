package segment

import (
	"cmp"
	"fmt"
	"io/fs"
	"math/bits"
	"strings"

	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/rawfile"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// Backing is where a segment's pages come from.
type Backing uint8

// The backings. Descriptors store these numbers.
const (
	File    Backing = 0 // a mapped file
	SystemV Backing = 1 // shmget(2), which needs no file system
)

// Options describes a new segment. One of the two sizes must be set.
type Options struct {
	// ControlSize is the length of the control area, which is aligned to 64.
	ControlSize int
	// DataSize is the length of the data area.
	DataSize int
	// Align is what the data area's address is a multiple of in every process:
	// a power of two up to 1 GiB. The default is the page size.
	Align int

	// Backing is File by default.
	Backing Backing
	// Dir is the file's directory. The default is /dev/shm.
	Dir string
	// Name is the file's name, which must be free. The default is a unique one.
	// Only a file with a Name is sure to stay after its peers have all died.
	Name string
	// Mode is the permissions, whatever the umask. The default is 0600.
	Mode fs.FileMode
}

const maxName = 255

// withDefaults checks o and fills in the defaults that both backings have.
func (o Options) withDefaults() (Options, error) {
	o.Align, o.Mode = cmp.Or(o.Align, sys.PageSize), cmp.Or(o.Mode, 0o600)
	switch {
	case o.ControlSize < 0 || o.DataSize < 0 || o.ControlSize == 0 && o.DataSize == 0:
		return o, invalid("ControlSize is %d and DataSize is %d: neither may be negative, and one must be set", o.ControlSize, o.DataSize)
	case o.ControlSize > rawfile.MaxArea || o.DataSize > rawfile.MaxArea:
		return o, fmt.Errorf("%w: ControlSize is %s and DataSize is %s: the limit of each is %s",
			mpool.ErrTooLarge, quantity.Bytes(o.ControlSize), quantity.Bytes(o.DataSize), quantity.Bytes(rawfile.MaxArea))
	case !powerOfTwo(o.Align) || o.Align > rawfile.MaxAlign:
		return o, invalid("Align is %d: use a power of two up to %s", o.Align, quantity.Bytes(rawfile.MaxAlign))
	case !validMode(o.Mode):
		return o, invalid("Mode is %#o: use read and write bits only, with both of the owner's, such as 0600 or 0660", uint32(o.Mode))
	case o.Backing != File && o.Backing != SystemV:
		return o, invalid("Backing is %d: use File or SystemV", o.Backing)
	case o.Backing == SystemV && (o.Dir != "" || o.Name != ""):
		return o, invalid("Dir is %q and Name is %q, but SystemV has no file: leave them empty", o.Dir, o.Name)
	case len(o.Name) > maxName:
		return o, invalid("Name has %d bytes: the limit is %d", len(o.Name), maxName)
	case o.Name == "." || strings.Contains(o.Name, "..") || strings.ContainsAny(o.Name, "/\x00"):
		return o, invalid(`Name is %q: use a file's name without "/" or "..", and put its directory in Dir`, o.Name)
	}
	o.Align = max(o.Align, rawfile.MinAlign)
	return o, nil
}

const readWrite = 0o666

func validMode(mode fs.FileMode) bool { return mode&^readWrite == 0 && mode&0o600 == 0o600 }

func powerOfTwo(n int) bool { return n > 0 && bits.OnesCount(uint(n)) == 1 }

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", mpool.ErrInvalid, fmt.Errorf(format, args...))
}
