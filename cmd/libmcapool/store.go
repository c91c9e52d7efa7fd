//go:build linux && cgo && mcapool_library

package main

// #include "internal.h"
import "C"

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"unsafe"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/store"
)

// nameIn returns the arguments that are a name in a pool.
func nameIn(id C.mcapool_pool, text *C.char, size C.size_t) (*pool, *store.Store, string, error) {
	p, poolErr := pools.get(id.id)
	name, err := nameAt(text, size)
	if err := cmp.Or(poolErr, err); err != nil {
		return nil, nil, "", err
	}
	s, err := store.Open(p.Mpool)
	return p, s, name, err
}

//export go_store_put
func go_store_put(id C.mcapool_pool, text *C.const_char, size C.size_t, b *C.const_buffer, headerData *C.const_void, headerSize C.size_t) C.mcapool_result {
	_, s, name, nameErr := nameIn(id, text, size)
	o, bufferErr := bufferAt(b)
	header, err := headerAt(unsafe.Pointer(headerData), headerSize)
	if err = cmp.Or(nameErr, bufferErr, err); err == nil {
		err = s.Put(name, o.buffer, header)
	}
	return result(err)
}

//export go_store_get
func go_store_get(id C.mcapool_pool, text *C.const_char, size C.size_t, out *C.mcapool_buffer, headerOut *C.mcapool_header) C.mcapool_result {
	p, s, name, err := nameIn(id, text, size)
	if err := cmp.Or(err, needs("buffer", out)); err != nil {
		return result(err)
	}
	b, header, err := s.Get(name)
	if err == nil {
		setHeader(headerOut, header)
	}
	return p.give(out, b, err)
}

//export go_store_delete
func go_store_delete(id C.mcapool_pool, text *C.const_char, size C.size_t) C.mcapool_result {
	_, s, name, err := nameIn(id, text, size)
	if err == nil {
		err = s.Delete(name)
	}
	return result(err)
}

// A load is a call of GetOrLoad whose function waits for C to do the loading. C thus
// needs no callback, which could not carry Python's exceptions.
type load struct {
	loaded chan outcome // to the function
	done   chan outcome // from the call
}

type outcome struct {
	buffer mpool.Buffer
	header []byte
	err    error
}

var (
	loads        = kind[*load]{"load", C.MCAPOOL_ERR_STALE, "finished or abandoned"}
	errAbandoned = errors.New("the load was abandoned")
)

//export go_store_get_or_load
func go_store_get_or_load(id C.mcapool_pool, text *C.const_char, size C.size_t, timeout C.int64_t,
	out *C.mcapool_buffer, headerOut *C.mcapool_header, loadOut *C.mcapool_load,
) C.mcapool_result {
	p, s, name, err := nameIn(id, text, size)
	if err := cmp.Or(err, needs("buffer", out), needs("load", loadOut)); err != nil {
		return result(err)
	}
	var got outcome
	if got.buffer, got.header, got.err = s.Get(name); errors.Is(got.err, fs.ErrNotExist) {
		l, turn := &load{make(chan outcome, 1), make(chan outcome, 1)}, make(chan struct{})
		go l.run(s, name, timeout, turn)
		select {
		case <-turn:
			setBuffer(out, nil, 0)
			loadOut.id = add(object{pool: p, value: l})
			return C.MCAPOOL_OK
		case got = <-l.done:
		}
	}
	if got.err == nil {
		setHeader(headerOut, got.header)
		loadOut.id = 0
	}
	return p.give(out, got.buffer, got.err)
}

// run closes turn if it is for this caller to load.
func (l *load) run(s *store.Store, name string, timeout C.int64_t, turn chan struct{}) {
	var got outcome
	got.err = wait(timeout, func(ctx context.Context) (err error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		got.buffer, got.header, err = s.GetOrLoad(ctx, name, func() (mpool.Buffer, []byte, error) {
			if turn == nil { // a put was first, and has since been deleted
				return mpool.Buffer{}, nil, errAbandoned
			}
			cancel() // if this load loses, finishing it must not wait for the next
			close(turn)
			turn = nil
			loaded := <-l.loaded
			return loaded.buffer, loaded.header, loaded.err
		})
		if turn == nil && errors.Is(err, ctx.Err()) {
			return errAbandoned
		}
		return err
	})
	l.done <- got
}

func (l *load) close() {
	l.loaded <- outcome{err: errAbandoned}
	<-l.done
}

//export go_load_finish
func go_load_finish(id C.mcapool_load, b *C.const_buffer, headerData *C.const_void, headerSize C.size_t) C.mcapool_result {
	o, l, err := loads.find(id.id, true)
	if err != nil {
		return result(err)
	}
	given, bufferErr := bufferAt(b)
	header, err := headerAt(unsafe.Pointer(headerData), headerSize)
	var second mpool.Buffer // GetOrLoad takes a hold over
	if err = cmp.Or(bufferErr, err); err == nil && given.pool != nil {
		var handle mpool.Handle
		if handle, err = mpool.Share(o.pool.Mpool, given.buffer); err == nil {
			second, err = mpool.Import(o.pool.Mpool, handle)
		}
	}
	l.loaded <- outcome{second, header, err}
	got := <-l.done
	if got.err == nil {
		got.err = o.pool.Free(got.buffer)
	} else if errors.Is(got.err, errAbandoned) {
		got.err = nil
	}
	return result(got.err)
}

//export go_load_abandon
func go_load_abandon(id C.mcapool_load) C.mcapool_result {
	l, err := loads.remove(id.id)
	if err == nil {
		l.close()
	}
	return result(err)
}
