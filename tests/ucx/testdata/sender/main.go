// Sender runs one case, in a directory: sender CASE DIR. Alone it lists them.
package main

/*
#cgo LDFLAGS: -lucs
extern int device_pins;
int device_open(void);
int device_send(void *data, unsigned size, int file);
*/
import "C"

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/hugepage"
	"github.com/mcapool/mcapool/mpool/plugin"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/mpool/sm/segment"
)

const (
	size = 16 << 20
	// Only so much of a buffer is sent, to stay within an ordinary memlock limit.
	maxSend = 256 << 10
)

var cases = map[string]func(){
	"anon-decay": func() {
		p := must(anon.Open(anon.Options{ReleaseAfter: 10 * time.Millisecond}))
		reuse(p, size, func(old []byte) {
			for deadline := time.Now().Add(10 * time.Second); resident(old); time.Sleep(time.Millisecond) {
				require(time.Now().Before(deadline), "the pages were never released")
			}
		})
	},
	"anon-trim":     func() { trimmed(must(anon.Open(anon.Options{})), trimHere) },
	"anon-finalize": func() { finalized(must(anon.Open(anon.Options{}))) },
	"direct-free": func() {
		p := must(anon.Open(anon.Options{Pool: base.Options{Allocator: base.Direct}}))
		b := must(p.Alloc(size, 0))
		remapped(b.Bytes(), func() error { return p.Free(b) })
	},
	"hugepage-trim": func() {
		p, err := hugepage.Open(hugepage.Options{Transparent: true})
		if errors.Is(err, mpool.ErrUnavailable) {
			lacking("transparent huge pages: " + err.Error())
		}
		trimmed(must(p, err), trimHere)
	},
	"own-source-trim":     func() { trimmed(ownPool(base.Bucket), trimHere) },
	"own-source-finalize": func() { finalized(ownPool(base.Bucket)) },
	"own-source-direct":   func() { finalized(ownPool(base.Direct)) },
	"plugin-finalize": func() {
		finalized(must(plugin.Open(plugin.Options{Path: filepath.Join(filepath.Dir(os.Args[0]), "mpool-plugin-memfd")})))
	},
	"sm-trim":     func() { trimmed(shared(), trimHere) },
	"sm-finalize": func() { finalized(shared()) },
	"sm-finalize-with-a-buffer-held": func() {
		p := shared()
		mem := must(p.Alloc(size, 0)).Bytes()
		send(mem, 1)
		require(errors.Is(p.Finalize(), mpool.ErrLeak), "no leak was reported")
		send(mem, 2)
	},
	"sm-peer-trims-then-alloc-large": func() { p := shared(); reuse(p, size, peerTrims(p)) },
	"sm-peer-trims-then-alloc-small": func() { p := shared(); reuse(p, 64<<10, peerTrims(p)) },
	"sm-peer-trims-then-import": func() {
		p := shared()
		old := sendAndFree(p, size)
		b := must(mpool.Import(p, must(mpool.ParseHandle(peer(p, "trim-and-transfer")))))
		sendAgain(old, b.Bytes())
	},
	"sm-peer-trims-then-realloc": func() { trimmed(shared(), func(p mpool.Mpool) { peer(p, "trim") }) },
	"sm-stays-cached-between-trims": func() {
		p := shared()
		peer(p, "trim")
		for range 3 {
			sendAndFree(p, size)
		}
		require(C.device_pins == 1, "the buffer was pinned more than once")
	},
	"segment-close": func() {
		s := must(segment.Create(segment.Options{DataSize: maxSend, Dir: os.Args[2]}))
		remapped(s.Data(), s.Close)
	},
	"system-v-close": func() {
		s := must(segment.Create(segment.Options{DataSize: maxSend, Backing: segment.SystemV}))
		remapped(s.Data(), s.Close)
	},
	"segment-adopt": func() {
		mem := mapPrivate()
		send(mem, 1)
		s := must(segment.Adopt(mem, segment.Options{Dir: os.Args[2]}))
		defer func() { check(s.Close()) }()
		send(mem, 2)
	},
	"adopted-segment-close": func() {
		mem := mapPrivate()
		s := must(segment.Adopt(mem, segment.Options{Dir: os.Args[2]}))
		send(mem, 1)
		check(s.Close())
		send(mem, 2)
	},
}

func main() {
	switch {
	case len(os.Args) == 1:
		for _, name := range slices.Sorted(maps.Keys(cases)) {
			fmt.Println(name)
		}
	case os.Args[1] == "peer":
		p := must(sm.Inherit())
		check(mpool.Trim(p))
		if os.Args[2] == "trim-and-transfer" {
			fmt.Print(must(mpool.Transfer(p, must(p.Alloc(size, 0)))))
		}
		check(p.Finalize())
	default:
		status := C.device_open()
		if status > 0 {
			lacking(fmt.Sprintf("io_uring (%v): see sysctl kernel.io_uring_disabled, and the seccomp profile", syscall.Errno(status)))
		}
		require(status == 0, "UCX made no cache")
		cases[os.Args[1]]()
	}
}

// ownSource gives pages back by raw system calls, as a user's source would.
type ownSource struct{ base.Source }

func (ownSource) Commit(base.Region, int, int) error { return nil }

func (ownSource) Release(r base.Region, offset, size int) error {
	return unix.Madvise(r.Bytes[offset:][:size], unix.MADV_DONTNEED)
}

func (ownSource) Unmap(r base.Region) error {
	return unix.MunmapPtr(unsafe.Pointer(&r.Bytes[0]), uintptr(len(r.Bytes)))
}

func ownPool(allocator base.Allocator) mpool.Mpool {
	return must(base.New(ownSource{base.Anonymous()}, base.Spec{}, base.Options{Allocator: allocator}))
}

func shared() mpool.Mpool { return must(sm.Open(sm.Options{Backing: sm.Memfd, OnDemand: true})) }

func peer(p mpool.Mpool, task string) string {
	cmd := exec.Command(os.Args[0], "peer", task)
	cmd.Stderr = os.Stderr
	check(sm.Export(p, cmd))
	return string(must(cmd.Output()))
}

func peerTrims(p mpool.Mpool) func([]byte) {
	return func(old []byte) {
		peer(p, "trim")
		require(!resident(old), "the peer's Trim released nothing")
	}
}

func trimHere(p mpool.Mpool) { check(mpool.Trim(p)) }

// trimmed sends the end of a buffer that shrinks, and after trim grows again.
func trimmed(p mpool.Mpool, trim func(mpool.Mpool)) {
	b := must(p.Alloc(size, 0))
	old := b.Bytes()[size/2:]
	send(old, 1)
	b = must(p.Realloc(b, size/4)) // what is left keeps the region mapped
	trim(p)
	require(!resident(old), "Trim released nothing")
	sendAgain(old, must(p.Realloc(b, size)).Bytes()[size/2:])
}

func finalized(p mpool.Mpool) {
	b := must(p.Alloc(size, 0))
	remapped(b.Bytes(), func() error { return errors.Join(p.Free(b), p.Finalize()) })
}

// reuse sends two buffers from one address, whose pages go in between.
func reuse(p mpool.Mpool, n int, release func(old []byte)) {
	old := sendAndFree(p, n)
	release(old)
	sendAgain(old, must(p.Alloc(n, 0)).Bytes())
}

func sendAndFree(p mpool.Mpool, n int) []byte {
	b := must(p.Alloc(n, 0))
	mem := b.Bytes()
	send(mem, 1)
	check(p.Free(b))
	return mem
}

func sendAgain(old, mem []byte) {
	require(&old[0] == &mem[0], "the buffer has another address, so the case proves nothing")
	send(mem, 2)
}

// remapped sends mem, and then whatever the program maps there next.
func remapped(mem []byte, unmap func() error) {
	mem = mem[:os.Getpagesize()] // the kernel fills a gap from its top
	send(mem, 1)
	check(unmap())
	at, err := unix.MmapPtr(-1, 0, unsafe.Pointer(&mem[0]), uintptr(len(mem)), unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_FIXED_NOREPLACE)
	if errors.Is(err, unix.EEXIST) {
		fmt.Print("the address is mapped")
		os.Exit(4) // a new thread's stack can take it first, so the test tries again
	}
	check(err)
	sendAgain(mem, unsafe.Slice((*byte)(at), len(mem)))
}

func mapPrivate() []byte {
	return must(unix.Mmap(-1, 0, maxSend, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON))
}

func resident(mem []byte) bool {
	var state byte
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&mem[0])), 1, uintptr(unsafe.Pointer(&state)))
	return errno == 0 && state&1 != 0
}

// send fills mem with one value, and checks that the device reads it.
func send(mem []byte, value byte) {
	mem = mem[:min(len(mem), maxSend)]
	want := bytes.Repeat([]byte{value}, len(mem))
	copy(mem, want)
	wire := must(os.CreateTemp(os.Args[2], "wire"))
	sent := C.device_send(unsafe.Pointer(&mem[0]), C.unsigned(len(mem)), C.int(wire.Fd()))
	check(wire.Close())
	require(int(sent) == len(mem), fmt.Sprint("the device answered ", sent))
	got := must(os.ReadFile(wire.Name()))
	require(bytes.Equal(got, want), fmt.Sprintf("the program wrote %d, and the device sent %d", value, got[0]))
}

// lacking ends a case that this machine cannot run.
func lacking(what string) {
	fmt.Print(what)
	os.Exit(3)
}

func require(ok bool, problem string) {
	if !ok {
		log.Panic(problem)
	}
}

func check(err error) { require(err == nil, fmt.Sprint(err)) }

func must[T any](v T, err error) T {
	check(err)
	return v
}
