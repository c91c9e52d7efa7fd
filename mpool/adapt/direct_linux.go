package adapt

import (
	"cmp"
	"errors"
	"io"
	"os"
	"syscall"
)

// writePartialBlock writes p, with O_DIRECT off meanwhile if w is a file that refuses it.
func writePartialBlock(w io.Writer, p []byte) (int, error) {
	n, refusal := w.Write(p)
	file, ok := w.(syscall.Conn)
	if n != 0 || !ok || !errors.Is(refusal, syscall.EINVAL) {
		return n, refusal
	}
	flags, err := fcntl(file, syscall.F_GETFL, 0)
	if err != nil || flags&syscall.O_DIRECT == 0 {
		return 0, refusal
	}
	if _, err := fcntl(file, syscall.F_SETFL, flags&^syscall.O_DIRECT); err != nil {
		return 0, errors.Join(refusal, err)
	}
	n, err = w.Write(p)
	_, restoreErr := fcntl(file, syscall.F_SETFL, flags)
	return n, cmp.Or(err, restoreErr)
}

func fcntl(file syscall.Conn, command, arg uintptr) (result uintptr, err error) {
	conn, err := file.SyscallConn()
	if err != nil {
		return 0, err
	}
	var errno syscall.Errno
	err = conn.Control(func(fd uintptr) { result, _, errno = syscall.Syscall(syscall.SYS_FCNTL, fd, command, arg) })
	if errno != 0 {
		err = os.NewSyscallError("fcntl", errno)
	}
	return result, err
}
