//go:build linux && cgo && mcapool_library

package main

// #include "internal.h"
import "C"

import (
	"cmp"
	"fmt"
	"sync"
	"unsafe"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/store"
)

type cursor struct {
	mu   sync.Mutex
	rest any // a []store.Entry or a []queue.Stats
}

var (
	cursors  = kind[*cursor]{"cursor", C.MCAPOOL_ERR_CLOSED, "closed"}
	errAtEnd = &resultError{C.MCAPOOL_ERR_EMPTY, "mpool: the list has no more: close its cursor"}
)

//export go_store_list
func go_store_list(id C.mcapool_pool, text *C.const_char, size C.size_t, out *C.mcapool_cursor) C.mcapool_result {
	p, s, prefix, err := nameIn(id, text, size)
	if err := cmp.Or(err, needs("cursor", out)); err != nil {
		return result(err)
	}
	all, err := s.List(prefix)
	if err == nil {
		out.id = add(object{pool: p, value: &cursor{rest: all}})
	}
	return result(err)
}

//export go_list_queues
func go_list_queues(id C.mcapool_pool, out *C.mcapool_cursor) C.mcapool_result {
	p, err := pools.get(id.id)
	if err := cmp.Or(err, needs("cursor", out)); err != nil {
		return result(err)
	}
	all, err := queue.List(p.Mpool)
	if err == nil {
		out.id = add(object{pool: p, value: &cursor{rest: all}})
	}
	return result(err)
}

// next takes a cursor's first element, and fills the caller's structure in.
func next[T, S any](id C.mcapool_cursor, out *S, size C.size_t, fill func(*S, T)) C.mcapool_result {
	c, cursorErr := cursors.get(id.id)
	to, err := structureAt("for the result", unsafe.Pointer(out), size)
	if err := cmp.Or(cursorErr, err); err != nil {
		return result(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch rest, ok := c.rest.([]T); {
	case !ok:
		return result(fmt.Errorf("%w: the cursor is of another list: use mcapool_cursor_next_entry for names, and mcapool_cursor_next_queue for queues", mpool.ErrInvalid))
	case len(rest) == 0:
		return result(errAtEnd)
	default:
		var structure S
		fill(&structure, rest[0])
		setStructure(to, &structure)
		c.rest = rest[1:]
		return C.MCAPOOL_OK
	}
}

//export go_cursor_next_entry
func go_cursor_next_entry(id C.mcapool_cursor, out *C.mcapool_entry, size C.size_t) C.mcapool_result {
	return next(id, out, size, func(to *C.mcapool_entry, e store.Entry) {
		to.name_size, to.size = C.size_t(len(e.Name)), C.size_t(e.Size)
		setText(&to.name, e.Name)
		setHeader(&to.header, e.Header)
	})
}

//export go_cursor_next_queue
func go_cursor_next_queue(id C.mcapool_cursor, out *C.mcapool_queue_stats, size C.size_t) C.mcapool_result {
	return next(id, out, size, func(to *C.mcapool_queue_stats, q queue.Stats) {
		type n = C.int64_t
		*to = C.mcapool_queue_stats{
			depth: n(q.Options.Depth), max_deliveries: n(q.Options.MaxDeliveries), drop_oldest: flag(q.Options.DropOldest), transient: flag(q.Options.Transient),
			waiting: n(q.Waiting), waiting_bytes: n(q.WaitingBytes), oldest_ms: n(q.Oldest.Milliseconds()), unacknowledged: n(q.Unacknowledged),
			senders: n(q.Senders), receivers: n(q.Receivers), drops: n(q.Drops), redeliveries: n(q.Redeliveries),
		}
		setText(&to.name, q.Name)
		setText(&to.topic, q.Options.Topic)
	})
}

//export go_cursor_close
func go_cursor_close(id C.mcapool_cursor) C.mcapool_result {
	_, err := cursors.remove(id.id)
	return result(err)
}
