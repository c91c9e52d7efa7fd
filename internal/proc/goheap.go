package proc

import (
	"runtime"
	"unsafe"
)

//go:linkname findObject runtime.findObject
func findObject(p, refBase, refOff uintptr) (base uintptr, span unsafe.Pointer, index uintptr)

// OnGoHeap reports whether mem starts in memory that the Go runtime allocates
// from, which is its heap and the goroutines' stacks. It takes a slice because
// the runtime throws when asked about a heap address that nothing keeps alive.
func OnGoHeap(mem []byte) bool {
	if len(mem) == 0 {
		return false
	}
	// A stack has a span but no object.
	_, span, _ := findObject(uintptr(unsafe.Pointer(&mem[0])), 0, 0)
	runtime.KeepAlive(mem)
	return span != nil
}
