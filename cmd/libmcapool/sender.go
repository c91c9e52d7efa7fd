//go:build linux && cgo && mcapool_library

package main

// #include "internal.h"
import "C"

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
)

var senders = kind[*queue.Sender]{"sender", C.MCAPOOL_ERR_CLOSED, "closed"}

func optionsAt(at *C.mcapool_queue_options, size C.size_t) (queue.Options, error) {
	if at == nil {
		return queue.Options{}, nil
	}
	var o C.mcapool_queue_options
	given, err := structureAt("options", unsafe.Pointer(at), size)
	if slices.ContainsFunc(given[copy(bytesOf(&o), given):], func(b byte) bool { return b != 0 }) {
		err = fmt.Errorf("mpool: %w: the queue's options set a field that this version of libmcapool does not have: upgrade it", errors.ErrUnsupported)
	}
	return queue.Options{
		Topic: C.GoString(o.topic), Depth: int(o.depth), MaxDeliveries: int(o.max_deliveries),
		DropOldest: o.drop_oldest != 0, Transient: o.transient != 0, AttachOnly: o.attach_only != 0,
	}, err
}

// queueIn returns the arguments that name a queue.
func queueIn(id C.mcapool_pool, name *C.char) (*pool, string, error) {
	p, err := pools.get(id.id)
	return p, C.GoString(name), cmp.Or(err, needs("queue", name))
}

//export go_open_sender
func go_open_sender(id C.mcapool_pool, queueName *C.const_char, options *C.const_options, size C.size_t, out *C.mcapool_sender) C.mcapool_result {
	p, name, queueErr := queueIn(id, queueName)
	o, err := optionsAt(options, size)
	if err := cmp.Or(queueErr, err, needs("sender", out)); err != nil {
		return result(err)
	}
	s, err := queue.OpenSender(p.Mpool, name, o)
	if err == nil {
		out.id = add(object{pool: p, value: s})
	}
	return result(err)
}

//export go_open_topic
func go_open_topic(id C.mcapool_pool, topic *C.const_char, out *C.mcapool_sender) C.mcapool_result {
	p, err := pools.get(id.id)
	if err := cmp.Or(err, needs("topic", topic), needs("sender", out)); err != nil {
		return result(err)
	}
	s, err := queue.OpenTopic(p.Mpool, C.GoString(topic))
	if err == nil {
		out.id = add(object{pool: p, value: s})
	}
	return result(err)
}

//export go_sender_alloc
func go_sender_alloc(id C.mcapool_sender, size C.size_t, timeout C.int64_t, out *C.mcapool_buffer) C.mcapool_result {
	o, s, err := senders.find(id.id, false)
	if err := cmp.Or(err, needs("buffer", out)); err != nil {
		return result(err)
	}
	var b mpool.Buffer
	err = wait(timeout, func(ctx context.Context) (err error) {
		b, err = s.Alloc(ctx, sizeOf(size))
		return err
	})
	if timeout == 0 && errors.Is(err, queue.ErrFull) {
		err = &resultError{C.MCAPOOL_ERR_FULL, err.Error()}
	} else if timeout == 0 && errors.Is(err, mpool.ErrNoMemory) {
		err = &resultError{C.MCAPOOL_ERR_NO_MEMORY, err.Error()}
	}
	return o.pool.give(out, b, err)
}

//export go_send
func go_send(id C.mcapool_sender, b *C.mcapool_buffer, headerData *C.const_void, headerSize C.size_t, timeout C.int64_t) C.mcapool_result {
	s, senderErr := senders.get(id.id)
	o, bufferErr := bufferAt(b)
	header, err := headerAt(unsafe.Pointer(headerData), headerSize)
	if err := cmp.Or(senderErr, bufferErr, err); err != nil {
		return result(err)
	}
	if err = s.TrySend(o.buffer, header); timeout != 0 && errors.Is(err, queue.ErrFull) {
		err = wait(timeout, func(ctx context.Context) error { return s.Send(ctx, o.buffer, header) })
	}
	if err == nil {
		ended(b)
	}
	return result(err)
}

//export go_sender_receivers
func go_sender_receivers(id C.mcapool_sender, out *C.int64_t) C.mcapool_result {
	s, err := senders.get(id.id)
	if err != nil {
		return result(err)
	}
	return count(out, s.Receivers)
}

func count(out *C.int64_t, call func() (int, error)) C.mcapool_result {
	if out == nil {
		return result(needs("count", out))
	}
	n, err := call()
	if err == nil {
		*out = C.int64_t(n)
	}
	return result(err)
}

//export go_sender_close
func go_sender_close(id C.mcapool_sender) C.mcapool_result {
	s, err := senders.remove(id.id)
	if err == nil {
		err = s.Close()
	}
	return result(err)
}

//export go_purge_queue
func go_purge_queue(id C.mcapool_pool, queueName *C.const_char, out *C.int64_t) C.mcapool_result {
	p, name, err := queueIn(id, queueName)
	if err != nil {
		return result(err)
	}
	return count(out, func() (int, error) { return queue.Purge(p.Mpool, name) })
}

//export go_delete_queue
func go_delete_queue(id C.mcapool_pool, queueName *C.const_char) C.mcapool_result {
	p, name, err := queueIn(id, queueName)
	if err == nil {
		err = queue.Delete(p.Mpool, name)
	}
	return result(err)
}
