package soak

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// board lies in memory that all processes share, so a victim's counts outlive it.
type board struct {
	calls, pools, errors atomic.Int64
	survivorCalls        atomic.Int64
	bites                [faultKinds]atomic.Int64
	notices              [lanes][16]notice
}

func mapBoard(file *os.File) (*board, error) {
	mem, err := unix.Mmap(int(file.Fd()), 0, int(unsafe.Sizeof(board{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return (*board)(unsafe.Pointer(unsafe.SliceData(mem))), err
}

// A notice is a checksum, a stamp and the text of a handle or descriptor. Writers
// race and are killed, so a reader may find it torn.
type notice [512]byte

func (n *notice) post(text string, s stamp) {
	var draft notice
	binary.LittleEndian.PutUint64(draft[4:], uint64(s))
	copy(draft[12:], text)
	binary.LittleEndian.PutUint32(draft[:], crc32.ChecksumIEEE(draft[4:]))
	*n = draft
}

func (n *notice) read() (text string, s stamp, whole bool) {
	seen := *n
	return string(bytes.TrimRight(seen[12:], "\x00")), stamp(binary.LittleEndian.Uint64(seen[4:])),
		binary.LittleEndian.Uint32(seen[:]) == crc32.ChecksumIEEE(seen[4:])
}

// A stamp is a random word that fills a buffer, so that any other writer shows.
type stamp uint64

func (s stamp) write(mem []byte) {
	for n := copy(mem, binary.LittleEndian.AppendUint64(nil, uint64(s))); n < len(mem); {
		n += copy(mem[n:], mem[:n])
	}
}

func (s stamp) fills(mem []byte) bool {
	n := min(len(mem), 8)
	return bytes.HasPrefix(binary.LittleEndian.AppendUint64(nil, uint64(s)), mem[:n]) && bytes.Equal(mem[n:], mem[:len(mem)-n])
}
