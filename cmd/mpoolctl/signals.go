package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// signalError is the reason that a command stopped early.
type signalError struct{ signal syscall.Signal }

func (e signalError) Error() string { return "stopped by a signal: " + e.signal.String() }

// untilSignal returns a context that ends with a signalError when the user asks
// the program to stop. From then on no such signal ends the process, nor does a
// closed output pipe, so that a second Ctrl-C cannot cut the cleaning up short.
func untilSignal(parent context.Context) context.Context {
	signal.Ignore(syscall.SIGPIPE)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		number, _ := (<-signals).(syscall.Signal)
		cancel(signalError{number})
	}()
	return ctx
}
