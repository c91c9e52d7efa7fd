package mpool

import (
	"reflect"
	"testing"
	"unsafe"
)

func TestBufferFitsInRegisters(t *testing.T) {
	size, fields := unsafe.Sizeof(Buffer{}), reflect.ValueOf(Buffer{}).NumField()
	if size > 32 || fields > 4 {
		t.Errorf("Buffer has %d bytes in %d fields, want at most 32 in 4", size, fields)
	}
}

func TestZeroBufferIsEmpty(t *testing.T) {
	var b Buffer
	if _, pinned := b.Registration(); pinned || b.Bytes() != nil || b.Addr() != 0 {
		t.Errorf("the zero Buffer has bytes %v at %#x, pinned: %t", b.Bytes(), b.Addr(), pinned)
	}
}

func TestAppendCannotWritePastABuffer(t *testing.T) {
	mem := []byte("abcdef")
	b := Buffer{data: unsafe.Pointer(&mem[1]), size: 3}
	b.Bytes()[0] = 'B'
	if grown := append(b.Bytes(), '!'); string(grown) != "Bcd!" || string(mem) != "aBcdef" {
		t.Errorf("append gave %q and left %q, want Bcd! and aBcdef", grown, mem)
	}
}

func TestBufferIsRegisteredOnlyWhileItsRegionHasKeys(t *testing.T) {
	mem := new([100]byte)
	b := Buffer{data: unsafe.Pointer(mem), size: len(mem), origin: new(origin)}
	if _, pinned := b.Registration(); pinned {
		t.Error("a buffer of a region without keys is pinned")
	}
	b.origin.keys.Store(&keys{local: 1, remote: 2, native: "mr"})
	r, pinned := b.Registration()
	if !pinned || r.Addr() != uintptr(unsafe.Pointer(mem)) || r.Len() != len(mem) || r.LKey() != 1 || r.RKey() != 2 || r.Native() != "mr" {
		t.Errorf("Registration() = %+v, %t, want the buffer's range and the region's keys", r, pinned)
	}
}
