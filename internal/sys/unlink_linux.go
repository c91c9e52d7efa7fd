package sys

import "golang.org/x/sys/unix"

// MayUnlink reports whether this user may unlink owner's files in dir. In a sticky
// directory such as /dev/shm, another user may not.
func MayUnlink(dir string, owner int) bool {
	var info unix.Stat_t
	if Uninterrupted(func() error { return unix.Stat(dir, &info) }) != nil {
		return false
	}
	me := unix.Geteuid()
	mine := me == 0 || owner == me || int(info.Uid) == me
	return (mine || info.Mode&unix.S_ISVTX == 0) && Uninterrupted(func() error { return unix.Access(dir, unix.W_OK|unix.X_OK) }) == nil
}
