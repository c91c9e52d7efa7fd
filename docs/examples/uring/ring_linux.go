package main

import (
	"errors"
	"os"
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These and the structs below are from linux/io_uring.h.
const (
	registerBuffers2      = 15
	registerBuffersUpdate = 16
	registerSparse        = 1
	opReadFixed           = 4
	enterGetEvents        = 1
	offsetOfSQEs          = 0x10000000
)

type params struct {
	_, cqEntries   uint32
	_              [8]uint32
	_, sqTail      uint32
	_              [8]uint32
	cqHead, cqTail uint32
	_              [3]uint32
	cqes           uint32
	_              [4]uint32
}

type sqe struct {
	opcode    uint8
	fd        int32
	off, addr uint64
	len       uint32
	_         [3]uint32
	bufIndex  uint16
	_         [22]byte
}

// A ring is the least io_uring that will do: it has one entry, so one goroutine reads at a time.
type ring struct {
	fd           uintptr
	params       params
	queues, sqes []byte
}

// openRing returns a ring whose table of fixed buffers has that many empty slots.
func openRing(slots uint32) (*ring, error) {
	r := new(ring)
	fd, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 1, uintptr(unsafe.Pointer(&r.params)), 0)
	if errno != 0 {
		return nil, os.NewSyscallError("io_uring_setup", errno)
	}
	r.fd = fd
	table := [8]uint32{slots, registerSparse}
	err := r.register(registerBuffers2, unsafe.Pointer(&table), unsafe.Sizeof(table))
	if err == nil {
		r.queues, err = unix.Mmap(int(fd), 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err == nil {
		r.sqes, err = unix.Mmap(int(fd), offsetOfSQEs, int(unsafe.Sizeof(sqe{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *ring) register(opcode uintptr, arg unsafe.Pointer, size uintptr) error {
	if _, _, errno := unix.Syscall6(unix.SYS_IO_URING_REGISTER, r.fd, opcode, uintptr(arg), size, 0, 0); errno != 0 {
		return os.NewSyscallError("io_uring_register", errno)
	}
	return nil
}

// setBuffer makes mem the fixed buffer of a slot. Nil empties the slot.
func (r *ring) setBuffer(slot int, mem []byte) error {
	iovec := unix.Iovec{Base: unsafe.SliceData(mem)}
	iovec.SetLen(len(mem))
	update := struct {
		slot, _  uint32
		iovecs   *unix.Iovec // the kernel's field has 64 bits, as a pool's platforms do
		_        uint64
		count, _ uint32
	}{slot: uint32(slot), iovecs: &iovec, count: 1}
	return r.register(registerBuffersUpdate, unsafe.Pointer(&update), unsafe.Sizeof(update))
}

// readFixed reads from the start of file into mem, which lies anywhere in the fixed buffer of a slot.
func (r *ring) readFixed(file *os.File, mem []byte, slot uint32) (int, error) {
	defer runtime.KeepAlive(file)
	word := func(offset uint32) *atomic.Uint32 { return (*atomic.Uint32)(unsafe.Pointer(&r.queues[offset])) }
	*(*sqe)(unsafe.Pointer(&r.sqes[0])) = sqe{
		opcode: opReadFixed, fd: int32(file.Fd()), bufIndex: uint16(slot),
		addr: uint64(uintptr(unsafe.Pointer(unsafe.SliceData(mem)))), len: uint32(len(mem)),
	}
	word(r.params.sqTail).Add(1)
	head := word(r.params.cqHead).Load()
	for word(r.params.cqTail).Load() == head { // a signal ends the wait early
		if _, _, errno := unix.Syscall6(unix.SYS_IO_URING_ENTER, r.fd, 1, 1, enterGetEvents, 0, 0); errno != 0 && errno != unix.EINTR {
			return 0, os.NewSyscallError("io_uring_enter", errno)
		}
	}
	result := int32(word(r.params.cqes + head%r.params.cqEntries*16 + 8).Load()) // io_uring_cqe.res
	word(r.params.cqHead).Add(1)
	if result < 0 {
		return 0, &os.PathError{Op: "read", Path: file.Name(), Err: unix.Errno(-result)}
	}
	return int(result), nil
}

func (r *ring) Close() (err error) {
	for _, mem := range [][]byte{r.queues, r.sqes} {
		if mem != nil {
			err = errors.Join(err, unix.Munmap(mem))
		}
	}
	return errors.Join(err, unix.Close(int(r.fd)))
}
