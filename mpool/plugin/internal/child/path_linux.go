package child

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/sys"
)

// maxLinks is how many symbolic links the kernel follows in one path.
const maxLinks = 40

// An entry is a component of a path. Its descriptor does not follow a link.
type entry struct {
	file *os.File // named by the path that has no links
	info fs.FileInfo
}

// checkPath resolves an absolute path as the kernel does, and returns the file at
// its end unless another user could change which file that is. If a user namespace
// hides the owner of a directory on the way, that holds only for this moment.
func checkPath(path string) (file fs.FileInfo, hiddenOwner bool, err error) {
	dir, err := openEntry(unix.AT_FDCWD, "/", "/")
	if err != nil {
		return nil, false, err
	}
	defer func() { closeAll(dir.file) }()
	for links := 0; path != ""; {
		var name string
		if name, path, _ = strings.Cut(path, "/"); name == "" {
			continue
		}
		next, err := openEntry(int(dir.file.Fd()), name, filepath.Join(dir.file.Name(), name))
		if err != nil {
			return nil, false, err
		}
		if err := checkDirectory(dir, next.info.IsDir()); err != nil {
			closeAll(next.file)
			return nil, false, err
		}
		hiddenOwner = hiddenOwner || !trusted(sys.OwnerOf(dir.info))
		if next.info.Mode()&fs.ModeSymlink != 0 {
			target, err := readLink(next)
			closeAll(next.file)
			if err != nil {
				return nil, false, err
			}
			if links++; links > maxLinks {
				return nil, false, unreadable(unix.ELOOP)
			}
			if path = target + "/" + path; !filepath.IsAbs(target) {
				continue
			}
			if next, err = openEntry(unix.AT_FDCWD, "/", "/"); err != nil {
				return nil, false, err
			}
		}
		closeAll(dir.file)
		dir = next
	}
	return dir.info, hiddenOwner, nil
}

func openEntry(dir int, name, path string) (e entry, err error) {
	var fd int
	if err := sys.Uninterrupted(func() (err error) {
		fd, err = unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		return err
	}); errors.Is(err, unix.EACCES) {
		return e, fmt.Errorf("%w: let user %d search the directory %q (chmod +x)", unreadable(err), os.Geteuid(), filepath.Dir(path))
	} else if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return e, fmt.Errorf("%w: its path leads to %q", unreadable(err), path)
	} else if err != nil {
		return e, unreadable(err)
	}
	e.file = os.NewFile(uintptr(fd), path)
	if e.info, err = e.file.Stat(); err != nil {
		closeAll(e.file)
		return entry{}, unreadable(err)
	}
	return e, nil
}

// checkDirectory refuses a directory in which others can choose what a name means.
// The rule is weaker for a subdirectory, which is checked next. Others can plant one of
// our files or symbolic links with a hard link, but a directory cannot be hard-linked.
func checkDirectory(dir entry, subdirectory bool) error {
	mode, owner := dir.info.Mode(), sys.OwnerOf(dir.info)
	switch name := dir.file.Name(); {
	case !trusted(owner) && (!subdirectory || !unmapped(owner)):
		return fmt.Errorf("is refused, since user %d owns the directory %q and can write to it: move the plugin, or give that to root or to user %d",
			owner, name, os.Geteuid())
	case mode&0o022 == 0, mode&fs.ModeSticky != 0 && subdirectory:
		return nil
	case mode&fs.ModeSticky != 0:
		return fmt.Errorf("is refused, since others can write to its directory %q (mode 1%03o): use a subdirectory that they cannot write to", name, mode.Perm())
	default:
		return fmt.Errorf("is refused, since others can write to its directory %q (mode %04o): run chmod go-w on that", name, mode.Perm())
	}
}

func readLink(link entry) (string, error) {
	if owner := sys.OwnerOf(link.info); !trusted(owner) {
		return "", fmt.Errorf("is refused, since the symbolic link %q belongs to user %d: give it to root or to user %d with chown -h",
			link.file.Name(), owner, os.Geteuid())
	}
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(int(link.file.Fd()), "", target)
	if err != nil {
		return "", unreadable(err)
	}
	return string(target[:n]), nil
}

func trusted(user int) bool { return user == 0 || user == os.Geteuid() }

// unmapped reports whether user is what a user namespace shows for the owners that
// it has no id for. Under unshare -Ur, even the owner of / is one.
func unmapped(user int) bool {
	const everyID = "4294967295"
	ids, mapErr := os.ReadFile("/proc/self/uid_map")
	overflow, overflowErr := os.ReadFile("/proc/sys/kernel/overflowuid")
	return errors.Join(mapErr, overflowErr) == nil && !strings.Contains(string(ids), everyID) &&
		strings.TrimSpace(string(overflow)) == strconv.Itoa(user)
}

func unreadable(cause error) error {
	if errors.Is(cause, unix.EMFILE) {
		return fmt.Errorf("cannot be read: %w: raise ulimit -n", cause)
	}
	return fmt.Errorf("cannot be read: %w", cause)
}
