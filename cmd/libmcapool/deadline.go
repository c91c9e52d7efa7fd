//go:build linux && cgo && mcapool_library

package main

// #include "internal.h"
import "C"

import (
	"context"
	"math"
	"sync"
	"time"
)

// wait calls try with a context that ends after a time-out. It is tried at least once: a
// context that ends before that gives its bare error.
func wait(timeout C.int64_t, try func(context.Context) error) error {
	if timeout < 0 || timeout > math.MaxInt64/C.int64_t(2*time.Millisecond) {
		return try(context.Background())
	}
	for limit := time.Duration(max(timeout, 1)) * time.Millisecond; ; limit *= 2 {
		ctx := &deadline{at: time.Now().Add(limit)}
		err := try(ctx)
		if ctx.stop(); err != context.DeadlineExceeded { //nolint:errorlint // it is the bare error that counts
			return err
		}
	}
}

// A deadline is a context that has no timer until somebody asks for Done. Setting one wakes
// another thread, and most waits end while they spin.
type deadline struct {
	at time.Time

	mu     sync.Mutex
	timed  context.Context
	cancel context.CancelFunc
}

func (d *deadline) Deadline() (time.Time, bool) { return d.at, true }

func (d *deadline) Done() <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timed == nil {
		d.timed, d.cancel = context.WithDeadline(context.Background(), d.at)
	}
	return d.timed.Done()
}

// current returns what has the error and the values. Until Done is called, the time is never up.
func (d *deadline) current() context.Context {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timed == nil {
		return context.Background()
	}
	return d.timed
}

func (d *deadline) Err() error        { return d.current().Err() }
func (d *deadline) Value(key any) any { return d.current().Value(key) }

func (d *deadline) stop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.cancel != nil {
		d.cancel()
	}
}
