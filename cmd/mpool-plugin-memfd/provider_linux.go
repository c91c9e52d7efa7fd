package main

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool/plugin"
)

// provider makes a memfd for each region. The host backs it, under its own NUMA policy.
type provider struct{ quota int }

func available(param.Values) error {
	file, err := sealed(format.UnitSize) // ulimit -f may allow no region at all
	if err != nil {
		return err
	}
	return file.Close()
}

// Capacity leaves the counting to the host, which also knows the regions of
// earlier processes.
func (p provider) Capacity() (bytes int, parameter string) { return p.quota, "memfd.quota" }

func (provider) Map(size int) (plugin.Region, error) {
	file, err := sealed(size)
	return plugin.Region{File: file}, err
}

func (provider) Unmap(r plugin.Region) error { return r.File.Close() }

// sealed returns a memfd whose size nobody can change.
func sealed(size int) (*os.File, error) {
	const name = "mpool-plugin-memfd"
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, sys.Failed(err, "memfd_create")
	}
	file := os.NewFile(uintptr(fd), name)
	if err := sys.Truncate(file, size, "a region"); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	if _, err := unix.FcntlInt(file.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL); err != nil {
		return nil, errors.Join(sys.Failed(err, "sealing a memfd of %s", quantity.Bytes(size)), file.Close())
	}
	return file, nil
}
