//go:build linux && cgo && mcapool_library

package main

// #include "internal.h"
import "C"

import (
	"fmt"
	"sync"

	"github.com/mcapool/mcapool/mpool"
)

// An id has the index of a slot in its low bits, then the slot's serial number, which is
// never 0, and then the library's generation.
const (
	serialShift     = 28
	generationShift = 56
)

// An object is what an id stands for.
type object struct {
	pool   *pool
	buffer mpool.Buffer // apart, so that a buffer costs no Go allocation
	value  any          // or else one of the other kinds
}

// A closer is a value that has more to end than its pool does.
type closer interface{ close() }

type slot struct {
	object // the pool is nil if the slot is vacant
	serial uint32
}

var table struct {
	sync.Mutex
	slots  []slot
	vacant []int
}

// add returns an id for o. If its pool has been finalized meanwhile, the id has already ended.
func add(o object) C.uint64_t {
	table.Lock()
	defer table.Unlock()
	if len(table.vacant) == 0 {
		table.vacant, table.slots = append(table.vacant, len(table.slots)), append(table.slots, slot{})
	}
	i := table.vacant[len(table.vacant)-1]
	s := &table.slots[i]
	s.serial = s.serial%(1<<(generationShift-serialShift)-1) + 1
	if !o.pool.finalized {
		s.object, table.vacant = o, table.vacant[:len(table.vacant)-1]
	} else if c, ok := o.value.(closer); ok {
		go c.close() // which may need the table
	}
	return C.uint64_t(C.generation)<<generationShift | C.uint64_t(s.serial)<<serialShift | C.uint64_t(i)
}

// A kind is what an id is expected to stand for.
type kind[T any] struct {
	name  string
	ended C.mcapool_result
	how   string // it has ended
}

// find returns the object with an id. With remove, it also ends the id.
func (k *kind[T]) find(id C.uint64_t, remove bool) (o object, value T, err error) {
	table.Lock()
	defer table.Unlock()
	i, serial := int(id%(1<<serialShift)), uint32(id%(1<<generationShift)>>serialShift)
	switch {
	case serial != 0 && uint8(id>>generationShift) < uint8(C.generation):
		return o, value, errInherited
	case serial == 0 || uint8(id>>generationShift) != uint8(C.generation) || i >= len(table.slots):
	case table.slots[i].serial != serial || table.slots[i].pool == nil:
		return o, value, &resultError{k.ended, fmt.Sprintf("mpool: this %s has ended: it was %s, or its pool was finalized", k.name, k.how)}
	default:
		o = table.slots[i].object
		if value, ok := o.value.(T); ok {
			if remove {
				vacate(i)
			}
			return o, value, nil
		}
	}
	return object{}, value, fmt.Errorf("%w: the id %#x is that of no %s: check the result of the call that was to fill it in", mpool.ErrInvalid, id, k.name)
}

func (k *kind[T]) get(id C.uint64_t) (T, error) {
	_, value, err := k.find(id, false)
	return value, err
}

func (k *kind[T]) remove(id C.uint64_t) (T, error) {
	_, value, err := k.find(id, true)
	return value, err
}

// forget ends an id, unless another thread has.
func (k *kind[T]) forget(id C.uint64_t) { _, _, _ = k.find(id, true) }

func vacate(i int) {
	table.slots[i].object, table.vacant = object{}, append(table.vacant, i)
}

// removeAll ends the ids of a pool, and returns the values of those that must be closed.
func removeAll(p *pool) (closers []closer) {
	table.Lock()
	defer table.Unlock()
	p.finalized = true
	for i := range table.slots {
		if s := &table.slots[i]; s.pool == p {
			if c, ok := s.value.(closer); ok {
				closers = append(closers, c)
			}
			vacate(i)
		}
	}
	return closers
}
