package store

import (
	"context"
	"fmt"
	"time"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/mpool"
)

// pollInterval is how often a waiter looks whether the loader has died.
const pollInterval = 40 * time.Millisecond

// GetOrLoad is [Store.Get] that calls load if the name is missing, and stores the result. Of all
// the callers in all peers that miss one name, one calls load, and the rest wait for it or
// for ctx. If load fails, panics or dies, one of those takes over, and only its own caller gets the error.
//
// A load that succeeds hands over its hold: that becomes the caller's, or is freed if it cannot be
// stored. Until then the name is missing for Get, Delete and List. After a Put meanwhile, the result
// is not stored: all the callers get the newer buffer, or load again if that has been deleted.
// Load must not call GetOrLoad with the same name.
func (s *Store) GetOrLoad(ctx context.Context, name string, load func() (mpool.Buffer, []byte, error)) (mpool.Buffer, []byte, error) {
	if err := core.CheckContext(ctx); err != nil {
		return mpool.Buffer{}, nil, err
	}
	if load == nil {
		return mpool.Buffer{}, nil, fmt.Errorf("%w: the function that loads %.300q is nil: call Get instead", mpool.ErrInvalid, name)
	}
	for {
		b, header, state, err := s.get(name)
		switch {
		case err != nil:
		case state == loading:
			err = s.await(ctx, name)
		case state == missing:
			b, header, state, err = s.tryLoad(name, load)
		}
		if err != nil {
			return mpool.Buffer{}, nil, err
		}
		if state == stored {
			return b, header, nil
		}
	}
}

// tryLoad loads and stores a name, unless another call is first.
func (s *Store) tryLoad(name string, load func() (mpool.Buffer, []byte, error)) (b mpool.Buffer, header []byte, state nameState, err error) {
	isOwn, err := s.beginLoad(name)
	if isOwn == nil {
		return b, nil, missing, err
	}
	defer s.remove(name, isOwn) //nolint:errcheck // it fails only as the calls before it have
	if b, header, err = load(); err != nil {
		return b, nil, missing, err
	}
	won, err := s.put(name, b, header, isOwn)
	if won {
		return b, header, stored, nil
	}
	if freeErr := s.pool.Free(b); err == nil {
		err = freeErr
	}
	return b, nil, missing, err
}

// beginLoad adds the entry that says who is loading a name, and returns a test for it. It returns
// nil if the name has an entry.
func (s *Store) beginLoad(name string) (isOwn func(*format.NameEntry) bool, err error) {
	area, err := s.heap.EnterNames(true)
	if err != nil {
		return nil, err
	}
	defer s.heap.Exit()
	i, err := s.claim(area, name, nil, true)
	if err != nil {
		return nil, err
	}
	own, use := &area.Entry[i], area.Entry[i].Load()
	if inserted, err := area.Insert(i, name, func(e *format.NameEntry) bool { return e == nil }); !inserted {
		return nil, err
	}
	return func(e *format.NameEntry) bool { return e == own && e.Load() == use }, nil
}

// await returns once nobody is loading the name.
func (s *Store) await(ctx context.Context, name string) error {
	l := s.heap.Listen()
	defer l.Close()
	var noted format.WaitWord
	defer func() { s.heap.Peer.ChangeWait(noted, 0) }()
	for began := time.Now(); ; l.Poll(pollInterval, began, ctx.Done()) {
		s.heap.RecoverSuspects()
		loader, wait, err := s.watchLoad(name)
		if wait == 0 {
			return err
		}
		if ctx.Err() != nil {
			return fmt.Errorf("mpool: %w while waiting for %s to load %q", ctx.Err(), loader, name)
		}
		s.heap.Peer.ChangeWait(noted, wait)
		noted = wait
		s.heap.Peer.ShowWaits()
	}
}

// watchLoad asks for a wake-up, and then describes the peer that is loading the name. The wait is 0 if none is.
func (s *Store) watchLoad(name string) (loader string, wait format.WaitWord, err error) {
	area, err := s.heap.EnterNames(true)
	if err != nil {
		return "", 0, err
	}
	defer s.heap.Exit()
	area.AwaitLoads()
	_, i, err := area.Lookup(name, false)
	if i < 0 {
		return "", 0, err
	}
	peer, isLoading := area.Entry[i].Loader() // the caller looks again, whatever this is
	if isLoading && !area.Meta.Header.Slots[peer].Gone() {
		return area.Meta.DescribePeer(peer), area.LoadWait(i), nil
	}
	// A dead loader's entry is not left to recovery, whose peer may be stopped.
	_, err = area.Remove(name, func(e *format.NameEntry) bool {
		peer, isLoading := e.Loader()
		return isLoading && area.Meta.Header.Slots[peer].Gone()
	})
	return "", 0, err
}
