package testenv

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Soon returns a context for a call that is expected to wait in vain. Its 20 ms begin when the
// call first asks for Done, so that on a busy machine they cannot pass before the call has tried.
func Soon(tb testing.TB) context.Context { return &soon{Context: context.Background(), tb: tb} }

type soon struct {
	context.Context
	tb    testing.TB
	once  sync.Once
	begun atomic.Pointer[context.Context]
}

func (s *soon) Done() <-chan struct{} {
	s.once.Do(func() {
		ctx, cancel := context.WithTimeout(s.Context, 20*time.Millisecond)
		s.tb.Cleanup(cancel)
		s.begun.Store(&ctx)
	})
	return (*s.begun.Load()).Done()
}

func (s *soon) Err() error {
	if ctx := s.begun.Load(); ctx != nil {
		return (*ctx).Err()
	}
	return nil
}
