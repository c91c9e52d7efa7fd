// Package store keeps the buffers of a shared pool under names, with no process holding them.
//
// A name is a hold on its block. The buffer stays until the name is deleted or replaced and its
// last reader has freed it, whoever dies meanwhile, and the pool's files stay while it has names. That
// survives every process, but not a power cut: nothing is written to a disk in any order.
//
// Others may be reading a buffer once it is stored: fill it first, and store changes in a new one.
//
// Each call takes effect at one moment, for all peers, and only [Store.GetOrLoad] ever waits
// for another. All methods may be called from several goroutines. After the pool's Finalize they return
// [mpool.ErrClosed]. An error leaves the names as they were, and the caller the holds that it had.
package store

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/internal/names"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

const (
	// MaxName is the longest name, in bytes. Any bytes will do.
	MaxName = format.MaxName
	// MaxHeader is the longest header, in bytes.
	MaxHeader = format.MaxHeader
)

// A Store is the names of one pool. It needs no closing.
type Store struct {
	pool     mpool.Mpool // as the caller gave it
	heap     heap.Access
	watchers core.Watchers
}

// Open returns the names of a shared pool. Any other pool is [errors.ErrUnsupported].
func Open(p mpool.Mpool) (*Store, error) {
	access, err := heap.AccessTo(p, "names")
	if err != nil {
		return nil, err
	}
	s := &Store{pool: p, heap: access, watchers: core.WatchersOf(p)}
	if _, err := access.EnterNames(false); err != nil {
		return nil, err
	}
	access.Exit()
	return s, nil
}

// Put stores b under a name with a copy of header, in place of what the name had. The
// caller keeps its hold, and must free it. Any hold can be stored, and so can the zero Buffer.
//
// If the pool has as many names as it can, the error is [mpool.ErrNoMemory], also for a name that exists.
func (s *Store) Put(name string, b mpool.Buffer, header []byte) error {
	_, err := s.put(name, b, header, func(*format.NameEntry) bool { return true })
	return err
}

func (s *Store) put(name string, b mpool.Buffer, header []byte, replaces func(*format.NameEntry) bool) (stored bool, err error) {
	if err := checkName(name); err != nil {
		return false, err
	}
	if len(header) > MaxHeader {
		return false, fmt.Errorf("%w: the header of %q has %d bytes, and the most is %d: put the rest in the buffer", mpool.ErrInvalid, name, len(header), MaxHeader)
	}
	if err := s.watchers.Check(b); err != nil {
		return false, err
	}
	if err := s.heap.VerifyHold(b); err != nil { // before a first name makes the table
		return false, err
	}
	area, err := s.heap.EnterNames(true)
	if err != nil {
		return false, err
	}
	defer s.heap.Exit()
	i, err := s.claim(area, name, header, false)
	if err != nil {
		return false, err
	}
	if b != (mpool.Buffer{}) {
		proc.Releasing(raw.OpenBuffer(b).Data)
		if _, err = s.heap.Pool.Share(b); err == nil {
			err = s.heap.Peer.WithShared(raw.OpenBuffer(b), func(block format.Block) { area.Attach(i, block) })
		}
		if err != nil {
			area.Release(i)
			return false, err
		}
	}
	return area.Insert(i, name, replaces)
}

func (s *Store) claim(area *names.Area, name string, header []byte, loading bool) (int, error) {
	i, err := area.Claim(name, header, loading)
	if errors.Is(err, mpool.ErrNoMemory) {
		s.heap.RecoverSuspects() // the dead may have had entries
		i, err = area.Claim(name, header, loading)
	}
	return i, err
}

// Get returns a hold of the caller's own on a name's buffer, which it must free, and a copy of
// the header. A missing name is [fs.ErrNotExist]. It never fails for lack of room.
func (s *Store) Get(name string) (b mpool.Buffer, header []byte, err error) {
	b, header, state, err := s.get(name)
	if err == nil && state != stored {
		err = missingError(name)
	}
	return b, header, err
}

type nameState int

const (
	missing nameState = iota
	loading
	stored
)

func stateOf(e *format.NameEntry) nameState {
	if _, isLoading := e.Loader(); isLoading {
		return loading
	}
	return stored
}

func (s *Store) get(name string) (mpool.Buffer, []byte, nameState, error) {
	if err := checkName(name); err != nil {
		return mpool.Buffer{}, nil, missing, err
	}
	area, err := s.heap.EnterNames(false)
	if err != nil {
		return mpool.Buffer{}, nil, missing, err
	}
	b, header, state, err := s.hold(area, name)
	if s.heap.Exit(); b.Origin != nil {
		s.heap.Received(b)
		s.watchers.Began(b.Public())
	}
	return b.Public(), header, state, err
}

// hold takes the block that the name had at one moment. The block's generation keeps it from taking a later one.
func (s *Store) hold(area *names.Area, name string) (b raw.Buffer, header []byte, state nameState, err error) {
	for area != nil {
		c, i, err := area.Lookup(name, false)
		if i < 0 {
			return b, nil, missing, err
		}
		e := &area.Entry[i]
		block := format.Block{Offset: e.Offset(), Record: e.Record(), Size: e.Size(), Stamp: format.BlockWord(e.Stamp.Load())}
		if state, header = stateOf(e), area.HeaderOf(i); !c.Valid() {
			continue
		}
		if block == (format.Block{}) {
			return b, header, state, nil
		}
		if state == loading {
			return b, nil, missing, format.Damaged("the name %q has a block, and is marked as being loaded: put a buffer in its place", name)
		}
		switch b, ok, err := s.heap.Peer.HoldNamed(block); {
		case ok:
			return b, header, state, nil
		case err != nil:
			return b, nil, missing, err
		case c.Valid():
			return b, nil, missing, format.Damaged("the name %q has a block that it does not hold: delete it", name)
		}
	}
	return b, nil, missing, nil
}

// Delete removes a name. Those who hold its buffer keep it. A missing name is [fs.ErrNotExist].
// It never fails for lack of room.
func (s *Store) Delete(name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	removed, err := s.remove(name, func(e *format.NameEntry) bool { return stateOf(e) == stored })
	if err == nil && !removed {
		return missingError(name)
	}
	return err
}

func (s *Store) remove(name string, matches func(*format.NameEntry) bool) (bool, error) {
	area, err := s.heap.EnterNames(false)
	if err != nil {
		return false, err
	}
	defer s.heap.Exit()
	if area == nil {
		return false, nil
	}
	return area.Remove(name, matches)
}

// An Entry describes a stored buffer.
type Entry struct {
	Name   string
	Size   int
	Header []byte
}

// List returns the names that begin with prefix, in order. Others may change names meanwhile: it has
// each that exists throughout the call, once. It walks all the names, and reads no buffer.
func (s *Store) List(prefix string) ([]Entry, error) {
	area, err := s.heap.EnterNames(false)
	if err != nil {
		return nil, err
	}
	defer s.heap.Exit()
	if area == nil {
		return nil, nil
	}
	found, err := area.List(prefix)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(found))
	for i, named := range found {
		entries[i] = Entry(named)
	}
	return entries, nil
}

func checkName(name string) error {
	if name == "" || len(name) > MaxName {
		return fmt.Errorf("%w: the name %.300q has %d bytes: use 1 to %d", mpool.ErrInvalid, name, len(name), MaxName)
	}
	return nil
}

// A missingError is worded only when it is read, since a cache misses often.
type missingError string

func (missingError) Unwrap() error { return fs.ErrNotExist }
func (e missingError) Error() string {
	return fmt.Sprintf("mpool: the pool has no buffer named %q: store it first; mpoolctl names lists them", string(e))
}
