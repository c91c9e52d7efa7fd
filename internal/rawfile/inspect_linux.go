package rawfile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/internal/sys/stdio"
)

// List returns the sorted names of the raw segments in dir. One that the user
// named is known only by its first bytes, so it is left out if it cannot be read.
func List(dir string) (names []string, err error) {
	entries, err := stdio.ReadDir(dir)
	if err != nil {
		return nil, sys.Failed(WithoutPath(err), "opening the directory %q", dir)
	}
	for _, entry := range entries {
		if entry.Type().IsRegular() && Exists(dir, entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

// Exists reports whether [List] would return name.
func Exists(dir, name string) bool {
	// A pool's data file holds whatever its users wrote, which may be such a header.
	if strings.HasPrefix(name, "mcapool.") && strings.HasSuffix(name, ".data") {
		return false
	}
	f, _, err := openRegular(dir, name, os.O_RDONLY)
	if err != nil {
		return strings.HasPrefix(name, namePrefix) && !errors.Is(err, fs.ErrNotExist)
	}
	defer Close(f)
	head, _ := ReadHead(f) // Inspect reports the error
	return strings.HasPrefix(name, namePrefix) || bytes.HasPrefix(head, []byte(Magic))
}

// openRegular follows no link and opens no device or FIFO.
func openRegular(dir, name string, access int) (*os.File, fs.FileInfo, error) {
	path := filepath.Join(dir, name)
	info, err := os.Lstat(path)
	if strings.Contains(name, "/") || err == nil && !info.Mode().IsRegular() || errors.Is(err, unix.ENAMETOOLONG) {
		err = fs.ErrNotExist
	}
	var f *os.File
	if err == nil {
		f, err = Open(path, access|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	}
	if err != nil {
		return nil, nil, sys.Failed(WithoutPath(err), "opening segment %q", path)
	}
	if info, err = f.Stat(); err != nil {
		Close(f)
		return nil, nil, sys.Failed(WithoutPath(err), "examining segment %q", path)
	}
	return f, info, nil
}

// Report describes a raw segment at about one moment.
type Report struct {
	Header
	Path           string
	UID            int
	CommittedBytes int64
	Peers          int // alive; there may be more unless it is Tracked

	info fs.FileInfo
}

// ErrInUse is why Remove leaves a segment that has a peer.
var ErrInUse = errors.New("it has a living peer")

// Wanted returns why a segment that shows no peer may be wanted still, or nil.
func (r Report) Wanted() error {
	switch {
	case r.Version == 1:
		return errors.New("it has format version 1, which does not show whether it has peers")
	case !r.Tracked:
		return errors.New("its file system does not show whether it has peers")
	case filepath.Base(r.Path) != r.ID.DefaultName():
		return errors.New("it was given a name, so it may still be wanted")
	}
	return nil
}

// Inspect reads a raw segment without attaching it, and changes nothing.
func Inspect(dir, name string) (Report, error) {
	f, r, err := inspect(dir, name, os.O_RDONLY)
	if err == nil {
		Close(f)
	}
	return r, err
}

// inspect leaves the file open unless it fails.
func inspect(dir, name string, access int) (*os.File, Report, error) {
	f, info, err := openRegular(dir, name, access)
	if err != nil {
		return nil, Report{}, err
	}
	r := Report{Path: filepath.Join(dir, name), UID: sys.OwnerOf(info), CommittedBytes: sys.BytesBacked(info), info: info}
	head, err := ReadHead(f)
	if err == nil {
		r.Header, err = ParseHeader(head)
	}
	if err == nil {
		r.Peers, err = countPeers(f, firstPeerByte, firstPeerByte+peerBytes)
	}
	if err != nil {
		Close(f)
		return nil, Report{}, fmt.Errorf("segment %q: %w", r.Path, err)
	}
	r.Tracked = r.Tracked && Trackable(f) // this process may see the file through another file system
	return f, r, nil
}
