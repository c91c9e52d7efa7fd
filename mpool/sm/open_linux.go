package sm

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/internal/numa"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
)

func (o Options) available() error {
	if binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		return fmt.Errorf("%w: the segment format is little-endian, and this machine is not", mpool.ErrUnavailable)
	}
	return shmfile.Available(cmp.Or(o.Dir, shmfile.DefaultDir), o.Backing == Memfd)
}

// open is Open for the configured pool of the given name.
func open(options Options, pool string) (mpool.Mpool, error) {
	// This reserves descriptors 0 to 2. Even a file that is only read starts the Go runtime's poller, which keeps some.
	if err := options.available(); err != nil {
		return nil, err
	}
	if err := options.check(); err != nil {
		return nil, err
	}
	o, err := options.resolve(pool)
	if err != nil {
		return nil, err
	}
	asked := options.Pool.NUMA
	if o.Placement, err = numa.Resolve(asked.Policy, asked.Nodes, asked.FollowDevice, options.Pool.Registrar); err != nil {
		return nil, err
	}
	openFiles := shmfile.Open
	if options.Backing == Memfd {
		openFiles = shmfile.CreateUnnamed
	}
	files, err := openFiles(o)
	if err != nil {
		return nil, err
	}
	return newPool(files, options.Label, options.Pool)
}

func newPool(files *shmfile.Files, label string, options base.Options) (mpool.Mpool, error) {
	spec := base.Spec{Size: files.Identity.Size, SizeParameter: "sm.size", PageSize: files.Volume.PageSize, ZeroPages: true}
	return base.New(&source{Files: files, label: cmp.Or(label, defaultLabel()), uid: outerUID()}, spec, options)
}

// check reports all that is wrong with the options, before any file is made.
func (o Options) check() error {
	errs := []error{checkLabel("sm.label", o.Label)}
	refuse := func(format string, args ...any) {
		errs = append(errs, fmt.Errorf("%w: %s", mpool.ErrInvalid, fmt.Sprintf(format, args...)))
	}
	if o.Size < 0 || o.Size > format.MaxRegion {
		refuse("sm.size is %s: use at most %s", quantity.Bytes(o.Size), quantity.Bytes(format.MaxRegion))
	}
	if o.MaxSize < 0 || o.MaxSize > format.MaxRegion || o.MaxSize != 0 && o.MaxSize < o.Size {
		refuse("sm.max_size is %s: use from sm.size to %s, or 0 for the default", quantity.Bytes(o.MaxSize), quantity.Bytes(format.MaxRegion))
	}
	if o.Backlog < 0 || o.Backlog > format.MaxRegion {
		refuse("sm.backlog is %s: use at most the pool's size, or 0 for half of it", quantity.Bytes(o.Backlog))
	}
	if o.Mode != 0 && (o.Mode&^0o777 != 0 || o.Mode&0o600 != 0o600) {
		refuse("sm.mode is %#o: use plain permissions that let the owner read and write, such as 0660", uint32(o.Mode))
	}
	if !format.ValidTransitTTL(o.TransitTTL) {
		refuse("sm.transit_ttl is %v: use at most %v, or never", o.TransitTTL, format.MaxTransitTTL)
	}
	if o.Backing != "" && o.Backing != File && o.Backing != Memfd {
		refuse("sm.backing is %q: use %q or %q", o.Backing, File, Memfd)
	}
	if o.Backing == Memfd && o.Persist {
		refuse("sm.persist is on, but sm.backing is memfd, which ends with its last peer: use file")
	}
	if o.Backing == Memfd && o.AttachOnly {
		refuse("sm.create is off, but sm.backing is memfd, which has no name to attach by: use sm.Inherit")
	}
	if o.Pool.Allocator == base.Direct || o.Pool.UnpinOnFree && o.Pool.Registrar != nil {
		refuse("allocator is %q or leave_pinned is off, which maps each buffer apart and cannot serve a shared pool: use %q", base.Direct, base.Bucket)
	}
	if o.Name != "" {
		errs = append(errs, shmfile.CheckName(o.Name))
	}
	if o.Group != "" {
		_, err := lookupGroup(o.Group)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// resolve fills in the defaults.
func (o Options) resolve(pool string) (shmfile.Options, error) {
	resolved := shmfile.Options{
		Size: o.Size, MaxSize: o.MaxSize, Mode: cmp.Or(o.Mode, 0o600), GID: -1, DefaultName: o.Name == "",
		AttachOnly: o.AttachOnly, Persist: o.Persist, OnDemand: o.OnDemand, TransitTTL: o.TransitTTL, Backlog: o.Backlog,
	}
	resolved.AnySize, resolved.AnyMaxSize = o.anySize, o.anyMaxSize
	var err error
	if o.Group != "" {
		resolved.Mode = cmp.Or(o.Mode, 0o660)
		if resolved.GID, err = lookupGroup(o.Group); err != nil {
			return resolved, err
		}
	}
	// The files must still be found after the program changes its directory.
	if resolved.Dir, err = filepath.Abs(cmp.Or(o.Dir, shmfile.DefaultDir)); err != nil {
		return resolved, fmt.Errorf("%w: sm.dir %q: %w", mpool.ErrInvalid, o.Dir, err)
	}
	if resolved.Name = o.Name; o.Name != "" || o.Backing == Memfd {
		return resolved, nil
	}
	if resolved.Name, err = defaultName(resolved.Dir, pool, o.Persist); err != nil {
		return resolved, err
	}
	return resolved, checkOldName(resolved.Dir, resolved.Name, pool, o.Persist)
}

func lookupGroup(name string) (int, error) {
	if gid, err := strconv.ParseUint(name, 10, 31); err == nil {
		return int(gid), nil
	}
	if err := sys.ReserveStdio(); err != nil { // the name service may keep a socket
		return 0, err
	}
	group, err := user.LookupGroup(name)
	if err != nil {
		return 0, fmt.Errorf("%w: sm.group %q is no group of this machine: give a name from /etc/group, or a number", mpool.ErrInvalid, name)
	}
	return strconv.Atoi(group.Gid)
}

func inherit() (mpool.Mpool, error) {
	label := os.Getenv(labelVariable)
	if err := checkLabel(labelVariable, label); err != nil {
		return nil, err
	}
	files, err := shmfile.Inherit()
	if err != nil {
		return nil, err
	}
	return newPool(files, label, base.Options{})
}

func export(pool mpool.Mpool, cmd *exec.Cmd) error {
	if _, err := heap.AccessTo(pool, "peers"); err != nil {
		return err
	}
	return base.SourceOf(pool).(*source).export(cmd)
}

func resize(pool mpool.Mpool, size int) error {
	access, err := heap.AccessTo(pool, "size that can be raised")
	if err != nil {
		return err
	}
	s := base.SourceOf(pool).(*source)
	return access.Resize(func() error { return s.Resize(size, s.data) })
}
