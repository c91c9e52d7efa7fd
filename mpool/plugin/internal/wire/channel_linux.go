package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// ErrNoRoom is the one failure of [ReceiveFile] that is not the plugin's fault.
var ErrNoRoom = errors.New("this process has too many open files to receive it: raise ulimit -n")

// SendFile sends the file of a region to the host.
func SendFile(channel *net.UnixConn, region uint64, f *os.File) error {
	defer runtime.KeepAlive(f)
	_, _, err := channel.WriteMsgUnix(binary.LittleEndian.AppendUint64(nil, region), unix.UnixRights(int(f.Fd())), nil)
	return err
}

// ReceiveFile returns the file of a region. It does not wait, since a plugin
// sends the file before it answers.
func ReceiveFile(channel *os.File, region uint64) (*os.File, error) {
	conn, err := channel.SyscallConn()
	if err != nil {
		return nil, err
	}
	data, control := make([]byte, 9), make([]byte, unix.CmsgSpace(2*4))
	var n, controlLen, flags int
	closed := conn.Control(func(fd uintptr) {
		n, controlLen, flags, _, err = unix.Recvmsg(int(fd), data, control, unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
	})
	if errors.Is(err, unix.EAGAIN) {
		return nil, errors.New("it sent no descriptor")
	}
	if err := errors.Join(closed, err); err != nil {
		return nil, fmt.Errorf("receiving its descriptor: %w", err)
	}
	var fds []int
	messages, _ := unix.ParseSocketControlMessage(control[:controlLen]) // the kernel wrote them
	for _, m := range messages {
		rights, _ := unix.ParseUnixRights(&m) // other kinds carry no descriptors
		fds = append(fds, rights...)
	}
	switch {
	case len(fds) == 0 && flags&unix.MSG_CTRUNC != 0:
		err = ErrNoRoom
	case len(fds) != 1:
		err = fmt.Errorf("it sent %d descriptors in place of one", len(fds))
	case n != 8 || binary.LittleEndian.Uint64(data) != region:
		err = errors.New("it sent the descriptor of another region")
	default:
		return os.NewFile(uintptr(fds[0]), "region"), nil
	}
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
	return nil, err
}
