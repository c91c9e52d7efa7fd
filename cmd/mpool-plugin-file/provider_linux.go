package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/config/param"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/plugin"
)

// provider makes a file for each region. The host backs it, under its own NUMA
// policy and outside any call's deadline.
type provider struct{ volume sys.Volume }

func available(v param.Values) error {
	_, err := open(v)
	if errors.Is(err, mpool.ErrInvalid) {
		return nil // Open reports it, so that the next candidate does not hide the mistake
	}
	return err
}

func open(v param.Values) (plugin.Provider, error) {
	dir := v.String("file.dir")
	switch {
	case dir == "":
		return nil, fmt.Errorf("%w: file.dir is not set: name a directory on the file system to use", mpool.ErrUnavailable)
	case !filepath.IsAbs(dir):
		return nil, fmt.Errorf("%w: file.dir is %q: use an absolute path", mpool.ErrInvalid, dir)
	}
	var probe *os.File
	volume, err := sys.VolumeOf(dir, dir)
	if err == nil {
		probe, err = createNameless(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: file.dir is %q: %w: name a directory in which this user can create files", mpool.ErrUnavailable, dir, err)
	}
	// ulimit -f may allow no region at all.
	return provider{volume}, errors.Join(sys.Truncate(probe, max(format.UnitSize, volume.PageSize), "a region in file.dir"), probe.Close())
}

func (p provider) PageSize() int { return p.volume.PageSize }

func (p provider) Map(size int) (plugin.Region, error) {
	file, err := createNameless(p.volume.Dir)
	if err != nil {
		return plugin.Region{}, sys.Failed(err, "creating a file in file.dir")
	}
	if err := sys.Truncate(file, size, "a region in file.dir"); err != nil {
		return plugin.Region{}, errors.Join(err, file.Close())
	}
	return plugin.Region{File: file}, nil
}

func (provider) Unmap(r plugin.Region) error { return r.File.Close() }

// createNameless returns a file that the kernel removes with its last descriptor
// and mapping, however the processes end.
func createNameless(dir string) (*os.File, error) {
	file, err := os.OpenFile(dir, os.O_RDWR|os.O_EXCL|unix.O_TMPFILE, 0o600)
	if errors.Is(err, unix.EOPNOTSUPP) {
		return createAndUnlink(dir)
	}
	return file, err
}

// createAndUnlink is for file systems without O_TMPFILE. A kill between its two
// steps leaves an empty file, so all of a user's plugins use one name and remove
// what they find there. That cannot harm a creator, which wants it removed too.
func createAndUnlink(dir string) (*os.File, error) {
	path := transientPath(dir)
	for {
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			if file != nil {
				err = errors.Join(err, file.Close())
			}
			return nil, err
		}
		if file != nil {
			return file, nil
		}
	}
}

func transientPath(dir string) string {
	return filepath.Join(dir, fmt.Sprint(".mpool-plugin-file.", os.Geteuid()))
}
