package mpool

import (
	"context"
	"sync"
	"sync/atomic"
)

// Hooks are the functions that [Observe] calls. Either may be nil. They run inside
// the pool's calls, on several goroutines at once and under no lock.
type Hooks struct {
	// Begin is called once for each hold that Alloc, AllocZeroed, AllocContext, Realloc, Import,
	// a queue's Receive or a store's Get returns, before the caller has it. The zero Buffer is no hold.
	Begin func(Buffer)

	// End is called exactly once after each Begin, with the same Buffer: by the first
	// Free or FreeSlice, whatever that returns, by a Realloc, Transfer, Send or Ack that succeeds, or
	// by Finalize for a leak. The memory may have a new holder by then, so End must not
	// touch it, and a table of holds needs the Buffer as its key, not the address.
	End func(Buffer)
}

// Observe returns p with hooks that see every hold begin and end. Functions such as
// [Share] answer for the result as for p, though it has their methods even if p does
// not. It can be observed in turn. A nil p yields nil.
//
// Use the result in place of p: the hooks see only calls that go through it. Each
// hold costs an entry in a [sync.Map].
func Observe(p Mpool, hooks Hooks) Mpool {
	if p == nil {
		return nil
	}
	return &observer{Mpool: p, hooks: hooks}
}

// An observer has every method that can begin or end a hold, but for FreeSlice, which
// then calls its Free with the Buffer. The other abilities are reached through Unwrap.
type observer struct {
	Mpool
	hooks Hooks

	held      sync.Map // of Buffers; whoever removes one calls End
	finalized atomic.Bool
}

func (o *observer) Unwrap() Mpool { return o.Mpool }

func (o *observer) Alloc(size, align int) (Buffer, error) {
	return o.begin(o.Mpool.Alloc(size, align))
}

func (o *observer) AllocZeroed(size, align int) (Buffer, error) {
	return o.begin(AllocZeroed(o.Mpool, size, align))
}

func (o *observer) AllocContext(ctx context.Context, size, align int) (Buffer, error) {
	return o.begin(AllocContext(ctx, o.Mpool, size, align))
}

func (o *observer) Import(h Handle) (Buffer, error) { return o.begin(Import(o.Mpool, h)) }

func (o *observer) Share(b Buffer) (Handle, error) { return Share(o.Mpool, b) }

func (o *observer) Realloc(b Buffer, size int) (Buffer, error) {
	resized, err := o.Mpool.Realloc(b, size)
	if err == nil {
		o.end(b)
	}
	return o.begin(resized, err)
}

func (o *observer) Transfer(b Buffer) (Handle, error) {
	h, err := Transfer(o.Mpool, b)
	if err == nil {
		o.end(b)
	}
	return h, err
}

// HoldBegan, CheckHold and HoldEnded are called by packages queue and store.
func (o *observer) HoldBegan(b Buffer)   { _, _ = o.begin(b, nil) }
func (*observer) CheckHold(Buffer) error { return nil }
func (o *observer) HoldEnded(b Buffer)   { o.end(b) }

// Free need not wait for the result, since no error of Free leaves b held.
func (o *observer) Free(b Buffer) error {
	o.end(b)
	return o.Mpool.Free(b)
}

func (o *observer) Finalize() error {
	err := o.Mpool.Finalize()
	o.finalized.Store(true)
	for leak := range o.held.Range {
		o.end(leak.(Buffer))
	}
	return err
}

// begin calls Begin before it records b, so that a racing Finalize cannot call End first.
func (o *observer) begin(b Buffer, err error) (Buffer, error) {
	if err != nil || b == (Buffer{}) {
		return b, err
	}
	if o.hooks.Begin != nil {
		o.hooks.Begin(b)
	}
	o.held.Store(b, nil)
	if o.finalized.Load() { // Finalize may have missed b
		o.end(b)
	}
	return b, nil
}

func (o *observer) end(b Buffer) {
	if _, held := o.held.LoadAndDelete(b); held && o.hooks.End != nil {
		o.hooks.End(b)
	}
}
