//go:build linux && cgo && mcapool_library

package main

// #include "internal.h"
import "C"

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
)

type receiver struct {
	*queue.Receiver
	name string

	mu       sync.Mutex
	event    int // an eventfd, or 0 if none was asked for
	watching bool
	closed   bool
	messages map[C.uint64_t]struct{} // the ids that end with it
}

type message struct {
	queue.Message
	receiver *receiver
	buffer   C.uint64_t
}

var (
	receivers = kind[*receiver]{"receiver", C.MCAPOOL_ERR_CLOSED, "closed"}
	messages  = kind[*message]{"message", C.MCAPOOL_ERR_STALE, "acknowledged or given back, or its receiver was closed"}
)

//export go_open_receiver
func go_open_receiver(id C.mcapool_pool, queueName *C.const_char, options *C.const_options, size C.size_t, out *C.mcapool_receiver) C.mcapool_result {
	p, name, queueErr := queueIn(id, queueName)
	o, err := optionsAt(options, size)
	if err := cmp.Or(queueErr, err, needs("receiver", out)); err != nil {
		return result(err)
	}
	r, err := queue.OpenReceiver(p.Mpool, name, o)
	if err == nil {
		out.id = add(object{pool: p, value: &receiver{Receiver: r, name: name, messages: map[C.uint64_t]struct{}{}}})
	}
	return result(err)
}

//export go_receive
func go_receive(id C.mcapool_receiver, timeout C.int64_t, out *C.mcapool_message) C.mcapool_result {
	o, r, err := receivers.find(id.id, false)
	if err := cmp.Or(err, needs("message", out)); err != nil {
		return result(err)
	}
	m, err := r.TryReceive()
	switch {
	case !errors.Is(err, queue.ErrEmpty) && !errors.Is(err, queue.ErrFull):
	case timeout == 0:
		r.watch()
	default:
		err = wait(timeout, func(ctx context.Context) (err error) {
			if m, err = r.Receive(ctx); errors.Is(err, context.DeadlineExceeded) {
				err = fmt.Errorf("mpool: no message came from queue %q: %w", r.name, err)
			}
			return err
		})
	}
	if err != nil {
		return result(err)
	}
	o.pool.export(&out.buffer, m.Buffer)
	out.delivery = C.int64_t(m.Delivery)
	setHeader(&out.header, m.Header)
	out.id = add(object{pool: o.pool, value: &message{m, r, out.buffer.id}})
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.messages[out.id] = struct{}{}; r.closed {
		messages.forget(out.id)
	}
	return C.MCAPOOL_OK
}

// endMessage ends a message's id.
func endMessage(at *C.mcapool_message) (*message, error) {
	if at == nil {
		return nil, needs("message", at)
	}
	m, err := messages.remove(at.id)
	if err == nil {
		m.receiver.mu.Lock()
		defer m.receiver.mu.Unlock()
		delete(m.receiver.messages, at.id)
	}
	return m, err
}

//export go_ack
func go_ack(at *C.mcapool_message) C.mcapool_result {
	m, err := endMessage(at)
	if err != nil {
		return result(err)
	}
	// Only these errors leave the hold.
	if err = m.Ack(); !errors.Is(err, mpool.ErrClosed) && !errors.Is(err, fs.ErrNotExist) {
		if at.buffer.id == m.buffer { // or else it was reallocated
			ended(&at.buffer)
		} else {
			ended(&C.mcapool_buffer{id: m.buffer})
		}
	}
	return result(err)
}

//export go_nack
func go_nack(at *C.const_message) C.mcapool_result {
	m, err := endMessage(at)
	if err == nil {
		err = m.Nack()
	}
	return result(err)
}

//export go_receiver_fd
func go_receiver_fd(id C.mcapool_receiver, out *C.int) C.mcapool_result {
	r, err := receivers.get(id.id)
	if err := cmp.Or(err, needs("fd", out), sys.ReserveStdio()); err != nil {
		return result(err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return result(core.ErrClosed)
	}
	if r.event == 0 {
		event, err := unix.Eventfd(1, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
		if err != nil {
			return result(sys.Failed(err, "making a descriptor for a receiver"))
		}
		r.event = event
	}
	*out = C.int(r.event)
	return C.MCAPOOL_OK
}

// watch keeps the descriptor, if there is one, from being readable until a receive may succeed.
func (r *receiver) watch() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.event == 0 || r.watching {
		return
	}
	r.watching = true
	_, _ = unix.Read(r.event, make([]byte, 8)) // which fails only if there is nothing to read
	go func() {
		_ = r.Wait(context.Background()) // the next receive has the same error
		r.mu.Lock()
		defer r.mu.Unlock()
		r.watching = false
		r.signal()
	}()
}

func (r *receiver) signal() {
	if r.event != 0 {
		_, _ = unix.Write(r.event, bytesOf(new(uint64(1)))) // which fails only if it is readable
	}
}

// close wakes whoever polls a copy of the descriptor.
func (r *receiver) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.signal(); r.event != 0 {
		_ = unix.Close(r.event) // nothing was buffered
	}
	for id := range r.messages {
		messages.forget(id)
	}
	r.event, r.closed = 0, true
}

//export go_receiver_senders
func go_receiver_senders(id C.mcapool_receiver, out *C.int64_t) C.mcapool_result {
	r, err := receivers.get(id.id)
	if err != nil {
		return result(err)
	}
	return count(out, r.Senders)
}

//export go_receiver_close
func go_receiver_close(id C.mcapool_receiver) C.mcapool_result {
	r, err := receivers.remove(id.id)
	if err == nil {
		err = r.Close()
		r.close()
	}
	return result(err)
}
