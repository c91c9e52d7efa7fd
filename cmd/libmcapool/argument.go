//go:build linux && cgo && mcapool_library

package main

// #include "internal.h"
import "C"

import (
	"fmt"
	"math"
	"unsafe"

	"github.com/mcapool/mcapool/mpool"
)

// sizeOf lets the pool refuse a size that no int holds.
func sizeOf(size C.size_t) int { return int(min(size, math.MaxInt)) }

// bytesAt is the caller's memory, for the length of the call.
func bytesAt(argument string, data unsafe.Pointer, size C.size_t, most int) ([]byte, error) {
	switch {
	case size == 0:
		return nil, nil
	case sizeOf(size) > most:
		return nil, fmt.Errorf("%w: the argument %s has %d bytes, and the most is %d", mpool.ErrInvalid, argument, size, most)
	case data == nil:
		return nil, needs[byte](argument, nil)
	}
	return unsafe.Slice((*byte)(data), size), nil
}

func headerAt(data unsafe.Pointer, size C.size_t) ([]byte, error) {
	return bytesAt("header", data, size, C.MCAPOOL_MAX_HEADER)
}

func nameAt(name *C.char, size C.size_t) (string, error) {
	text, err := bytesAt("name", unsafe.Pointer(name), size, C.MCAPOOL_MAX_NAME)
	return string(text), err
}

func bytesOf[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

// setText fills an array of chars with a text that is shorter, and a zero byte.
func setText[T any](array *T, text string) { bytesOf(array)[copy(bytesOf(array), text)] = 0 }

func setHeader(to *C.mcapool_header, header []byte) {
	if to != nil {
		to.size = C.size_t(copy(bytesOf(&to.bytes), header))
	}
}

func flag(set bool) C.int64_t {
	if set {
		return 1
	}
	return 0
}

// maxStructure keeps a size that is garbage from reaching far into the caller's memory.
const maxStructure = 4096

// structureAt is the caller's version of a structure that can grow. All its fields have 8 bytes, or a multiple.
func structureAt(argument string, at unsafe.Pointer, size C.size_t) ([]byte, error) {
	if size == 0 || size%8 != 0 || size > maxStructure {
		return nil, fmt.Errorf("%w: the size of the argument %s is %d: pass the structure's sizeof", mpool.ErrInvalid, argument, size)
	}
	return bytesAt(argument, at, size, maxStructure)
}

// setStructure leaves the fields zero that this version does not have.
func setStructure[T any](to []byte, v *T) { clear(to[copy(to, bytesOf(v)):]) }
