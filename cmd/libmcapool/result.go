//go:build linux && cgo && mcapool_library

package main

// #include "internal.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strings"
	"unsafe"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
)

// results has the first kind that matches first.
var results = []struct {
	kind   error
	result C.mcapool_result
}{
	{queue.ErrEmpty, C.MCAPOOL_ERR_EMPTY},
	{context.DeadlineExceeded, C.MCAPOOL_ERR_TIMED_OUT},
	{queue.ErrFull, C.MCAPOOL_ERR_FULL},
	{mpool.ErrCorrupt, C.MCAPOOL_ERR_CORRUPT},
	{mpool.ErrNoMemory, C.MCAPOOL_ERR_NO_MEMORY},
	{mpool.ErrTooLarge, C.MCAPOOL_ERR_TOO_LARGE},
	{mpool.ErrClosed, C.MCAPOOL_ERR_CLOSED},
	{mpool.ErrStale, C.MCAPOOL_ERR_STALE},
	{mpool.ErrInvalid, C.MCAPOOL_ERR_INVALID},
	{mpool.ErrLeak, C.MCAPOOL_ERR_LEAK},
	{mpool.ErrUnavailable, C.MCAPOOL_ERR_UNAVAILABLE},
	{errors.ErrUnsupported, C.MCAPOOL_ERR_UNSUPPORTED},
	{fs.ErrNotExist, C.MCAPOOL_ERR_NOT_EXIST},
}

// A resultError is one that only this library has.
type resultError struct {
	result C.mcapool_result
	text   string
}

func (e *resultError) Error() string { return e.text }

var errInherited = errors.New("inherited") // C has the text

// result returns err's code, and makes it the calling thread's last error.
func result(err error) C.mcapool_result {
	switch {
	case err == nil:
		return C.MCAPOOL_OK
	case errors.Is(err, errInherited):
		return C.refuse_inherited()
	}
	text := strings.ReplaceAll(reword(err.Error()), "\x00", `\0`)
	return C.fail_with(codeOf(err), (*C.char)(unsafe.Pointer(unsafe.StringData(text))), C.int(min(len(text), math.MaxInt32)))
}

func codeOf(err error) C.mcapool_result {
	if own, ok := errors.AsType[*resultError](err); ok {
		return own.result
	}
	for _, r := range results {
		if errors.Is(err, r.kind) {
			return r.result
		}
	}
	return C.MCAPOOL_ERR_OTHER
}

// needs refuses an argument that is a null pointer.
func needs[T any](argument string, pointer *T) error {
	if pointer != nil {
		return nil
	}
	return fmt.Errorf("%w: the argument %s is NULL: pass an address", mpool.ErrInvalid, argument)
}
