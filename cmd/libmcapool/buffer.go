//go:build linux && cgo && mcapool_library

package main

// #include "internal.h"
import "C"

import (
	"cmp"
	"context"
	"fmt"
	"unsafe"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/mpool"
)

// isBuffer is the value of a buffer's object.
type isBuffer struct{}

var (
	buffers       = kind[isBuffer]{"buffer", C.MCAPOOL_ERR_STALE, "freed, sent, acknowledged, reallocated or transferred"}
	registrations = kind[mpool.Registration]{"registration", C.MCAPOOL_ERR_STALE, "deregistered"}
)

// setBuffer writes no pointer as such. The caller's structure may hold garbage, and the
// collector, which looks at every pointer that is overwritten, could take it for Go's.
func setBuffer(to *C.mcapool_buffer, mem []byte, id C.uint64_t) {
	*(*uintptr)(unsafe.Pointer(&to.data)) = uintptr(unsafe.Pointer(unsafe.SliceData(mem)))
	to.size, to.id = C.size_t(len(mem)), id
}

// export gives C a hold.
func (p *pool) export(out *C.mcapool_buffer, b mpool.Buffer) {
	if mem := b.Bytes(); len(mem) == 0 {
		setBuffer(out, nil, 0)
	} else {
		setBuffer(out, mem, add(object{p, b, isBuffer{}}))
	}
}

func isEmpty(b *C.mcapool_buffer) bool { return b.id == 0 && b.size == 0 && b.data == nil }

// give ends a call that makes a hold.
func (p *pool) give(out *C.mcapool_buffer, b mpool.Buffer, err error) C.mcapool_result {
	if err == nil {
		p.export(out, b)
	}
	return result(err)
}

// bufferAt returns the hold that C has. An empty one has no pool.
func bufferAt(b *C.mcapool_buffer) (object, error) {
	if err := needs("buffer", b); err != nil || isEmpty(b) {
		return object{}, err
	}
	o, _, err := buffers.find(b.id, false)
	return o, err
}

// ended follows a call that has ended a hold. The id stays, so that a second call is refused.
func ended(b *C.mcapool_buffer) {
	if b.id != 0 {
		buffers.forget(b.id)
	}
	setBuffer(b, nil, b.id)
}

//export go_alloc
func go_alloc(id C.mcapool_pool, size, align C.size_t, timeout C.int64_t, out *C.mcapool_buffer) C.mcapool_result {
	p, err := pools.get(id.id)
	if err != nil || out == nil {
		return result(cmp.Or(err, needs("buffer", out)))
	}
	var b mpool.Buffer
	if timeout == 0 {
		b, err = p.Alloc(sizeOf(size), sizeOf(align))
	} else {
		err = wait(timeout, func(ctx context.Context) (err error) {
			b, err = mpool.AllocContext(ctx, p.Mpool, sizeOf(size), sizeOf(align))
			return err
		})
	}
	return p.give(out, b, err)
}

//export go_realloc
func go_realloc(id C.mcapool_pool, b *C.mcapool_buffer, size C.size_t) C.mcapool_result {
	p, poolErr := pools.get(id.id)
	old, err := bufferAt(b)
	if err := cmp.Or(poolErr, err); err != nil {
		return result(err)
	}
	resized, err := p.Realloc(old.buffer, sizeOf(size))
	if err == nil {
		ended(b)
	}
	return p.give(b, resized, err)
}

//export go_free
func go_free(b *C.mcapool_buffer) C.mcapool_result {
	if b == nil || isEmpty(b) {
		return result(needs("buffer", b))
	}
	o, _, err := buffers.find(b.id, true)
	if err != nil {
		return result(err)
	}
	setBuffer(b, nil, b.id)
	return result(o.pool.Free(o.buffer))
}

//export go_register
func go_register(id C.mcapool_pool, data unsafe.Pointer, size C.size_t, access C.uint32_t, out *C.mcapool_registration) C.mcapool_result {
	p, poolErr := pools.get(id.id)
	mem, err := bytesAt("data", data, size, min(format.MaxRegion, sizeOf(C.size_t(-uintptr(data)-1))))
	if err := cmp.Or(poolErr, err, needs("registration", out)); err != nil {
		return result(err)
	}
	r, err := p.Register(mem, mpool.Access(access))
	if err == nil {
		*out = C.mcapool_registration{id: add(object{pool: p, value: r}), lkey: C.uint32_t(r.LKey()), rkey: C.uint32_t(r.RKey())}
	}
	return result(err)
}

//export go_deregister
func go_deregister(id C.mcapool_registration) C.mcapool_result {
	o, r, err := registrations.find(id.id, true)
	if err == nil {
		err = o.pool.Deregister(r)
	}
	return result(err)
}

//export go_share
func go_share(b *C.const_buffer, out *C.mcapool_handle) C.mcapool_result {
	return result(makeHandle(b, out, mpool.Share))
}

//export go_transfer
func go_transfer(b *C.mcapool_buffer, out *C.mcapool_handle) C.mcapool_result {
	err := makeHandle(b, out, mpool.Transfer)
	if err == nil {
		ended(b)
	}
	return result(err)
}

func makeHandle(b *C.mcapool_buffer, out *C.mcapool_handle, by func(mpool.Mpool, mpool.Buffer) (mpool.Handle, error)) error {
	o, err := bufferAt(b)
	if err := cmp.Or(err, needs("handle", out)); err != nil {
		return err
	}
	if o.pool == nil {
		return fmt.Errorf("%w: the buffer is empty, so it has no block for a handle to name: allocate a byte at least", mpool.ErrInvalid)
	}
	handle, err := by(o.pool.Mpool, o.buffer)
	if err == nil {
		setText(&out.text, handle.String())
	}
	return err
}

//export go_import
func go_import(id C.mcapool_pool, text *C.const_char, out *C.mcapool_buffer) C.mcapool_result {
	p, poolErr := pools.get(id.id)
	handle, err := mpool.ParseHandle(C.GoString(text))
	if err := cmp.Or(poolErr, needs("handle", text), err, needs("buffer", out)); err != nil {
		return result(err)
	}
	b, err := mpool.Import(p.Mpool, handle)
	return p.give(out, b, err)
}
