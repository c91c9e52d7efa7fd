package main

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/quantity"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/plugin"
)

// leastQuota is the smallest region that a pool cuts into blocks.
const leastQuota = 64 << 10

// provider makes a memfd for each region. The host backs it, under its own NUMA policy.
type provider struct {
	quota int

	mu   sync.Mutex
	used int
}

func newProvider(quota int) (*provider, error) {
	if quota != 0 && quota < leastQuota {
		return nil, fmt.Errorf("%w: memfd.quota is %s: use at least %s, or 0 for no limit",
			mpool.ErrInvalid, quantity.Bytes(quota), quantity.Bytes(leastQuota))
	}
	return &provider{quota: quota}, nil
}

func available(config.Values) error {
	file, err := sealed(0)
	if err != nil {
		return err
	}
	return file.Close()
}

func (p *provider) Map(size int) (plugin.Region, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.quota != 0 && size > p.quota-p.used {
		return plugin.Region{}, fmt.Errorf("%w: a region of %s does not fit memfd.quota, which is %s with %s in use: free buffers, or raise it",
			mpool.ErrNoMemory, quantity.Bytes(size), quantity.Bytes(p.quota), quantity.Bytes(p.used))
	}
	file, err := sealed(size)
	if err != nil {
		return plugin.Region{}, err
	}
	p.used += size
	return plugin.Region{File: file}, nil
}

func (p *provider) Unmap(r plugin.Region) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.used -= r.Size
	return r.File.Close()
}

// sealed returns a memfd whose size nobody can change.
func sealed(size int) (*os.File, error) {
	const name = "mpool-plugin-memfd"
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, sys.Failed(err, "memfd_create")
	}
	file := os.NewFile(uintptr(fd), name)
	if err = file.Truncate(int64(size)); err == nil {
		_, err = unix.FcntlInt(file.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	}
	if err != nil {
		return nil, errors.Join(sys.Failed(err, "sealing a memfd at %s", quantity.Bytes(size)), file.Close())
	}
	return file, nil
}
