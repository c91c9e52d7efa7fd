//go:build cgo

package bench

/*
#cgo noescape free
#cgo nocallback free
#include <stdlib.h>
*/
import "C"

import "unsafe"

// These are here because a test file cannot use cgo.

const haveMalloc = true

func malloc(size int) []byte { return unsafe.Slice((*byte)(C.malloc(C.size_t(size))), size) }

func free(mem []byte) { C.free(unsafe.Pointer(unsafe.SliceData(mem))) }
