package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

func FuzzOnlyTheRegionsOneDescriptorIsReceivedAndNoneLeaks(f *testing.F) {
	const region = 1
	id := binary.LittleEndian.AppendUint64(nil, region)
	f.Add(id, uint8(1))
	f.Add(id, uint8(3))
	f.Add([]byte{}, uint8(1))
	f.Fuzz(func(t *testing.T, data []byte, count uint8) {
		data, count = data[:min(len(data), 1024)], count%8
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
		var pipe [2]int
		if err := errors.Join(err, unix.Pipe2(pipe[:], unix.O_NONBLOCK|unix.O_CLOEXEC)); err != nil {
			t.Fatal(err)
		}
		host := os.NewFile(uintptr(pair[0]), "host")
		defer func() { _, _, _ = host.Close(), unix.Close(pair[1]), unix.Close(pipe[0]) }()
		err = unix.Sendmsg(pair[1], data, unix.UnixRights(slices.Repeat(pipe[1:], int(count))...), nil, 0)
		if err := errors.Join(err, unix.Close(pipe[1])); err != nil {
			t.Fatal(err)
		}
		file, err := ReceiveFile(host, region)
		if sound := count == 1 && bytes.Equal(data, id); sound != (err == nil) || errors.Is(err, ErrNoRoom) {
			t.Errorf("%x with %d descriptors: got %v", data, count, err)
		}
		_ = file.Close() // nil after an error
		if _, err := unix.Read(pipe[0], make([]byte, 1)); err != nil {
			t.Errorf("%x with %d descriptors: the pipe still has a writer: %v", data, count, err)
		}
	})
}
