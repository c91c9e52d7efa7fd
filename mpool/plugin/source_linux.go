package plugin

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/pins"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/plugin/internal/child"
	"github.com/mcapool/mcapool/mpool/plugin/internal/pluginv1"
	"github.com/mcapool/mcapool/mpool/plugin/internal/wire"
)

const (
	firstBackoff = 50 * time.Millisecond
	maxBackoff   = 5 * time.Second
	maxPageSize  = 16 << 30
)

// source is a base.Source and a pins.ExternalPinner that outlives its plugin's processes.
type source struct {
	program  child.Program
	settings *pluginv1.Settings
	placed   bool // the pool has a NUMA policy
	traits

	// mu is held for all of Map, so that descriptors arrive in the order of the calls.
	mu      sync.Mutex
	process *child.Process // nil between a death and the next start
	lastID  uint64
	backoff time.Duration // 0 once a process has supplied a region
	retry   time.Time
	failure error // why there is no process

	regionsMu sync.Mutex
	regions   map[*region]struct{}
}

// traits are fixed when the pool opens, so a restarted plugin must report the same.
type traits struct {
	pageSize int
	pins     bool
}

func (s *source) openProvider(p *child.Process) (*pluginv1.OpenResponse, traits, error) {
	answer, err := child.Call(p, "Open", p.RPC.Open, s.settings)
	if err != nil {
		return nil, traits{}, err
	}
	size := answer.GetPageSize()
	if size < 0 || size > maxPageSize || size&(size-1) != 0 {
		return nil, traits{}, p.Errorf(mpool.ErrUnavailable, "has the page size %d, which is no power of two up to 16 GiB", size)
	}
	return answer, traits{max(int(size), sys.PageSize), answer.GetPins()}, nil
}

func (s *source) Map(size, align int) (base.Region, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for retried := false; ; retried = true {
		p, err := s.running()
		if err != nil {
			return base.Region{}, err
		}
		s.lastID++
		r, err := s.fetch(&region{process: p, id: s.lastID, size: size}, align)
		if err == nil {
			s.backoff = 0
			return r, nil
		}
		if !p.Lost() {
			return base.Region{}, err
		}
		s.fail(err)
		// Retry once, since the plugin may have died before this call. Do not retry
		// if the host killed it: a call that hung has used up the caller's time.
		if retried || p.Killed() {
			return base.Region{}, err
		}
	}
}

// running returns the process, and starts another if it is lost.
func (s *source) running() (*child.Process, error) {
	if s.process != nil {
		if !s.process.Lost() {
			return s.process, nil
		}
		s.fail(s.process.Kill(""))
	}
	if wait := s.retry.Sub(proc.Now()); wait > 0 {
		return nil, fmt.Errorf("%w\n  it will not be started again for %v", s.failure, wait.Round(time.Millisecond))
	}
	p, err := s.restart()
	if err != nil {
		s.fail(err)
		return nil, s.failure
	}
	s.process = p
	return p, nil
}

func (s *source) restart() (*child.Process, error) {
	p, err := s.program.Start()
	if err != nil {
		return nil, err
	}
	_, t, err := s.openProvider(p)
	if err == nil && t != s.traits {
		err = p.Errorf(mpool.ErrUnavailable, "has changed its page size or its pinning since the pool was opened: open a new pool")
	}
	if err != nil {
		p.Stop()
		return nil, err
	}
	return p, nil
}

// fail notes the loss of a process. The first start after it is immediate.
func (s *source) fail(err error) {
	s.process, s.failure, s.retry = nil, unavailable(err), proc.Now().Add(s.backoff)
	s.backoff = min(max(2*s.backoff, firstBackoff), maxBackoff)
}

// unavailable makes err match mpool.ErrUnavailable and nothing else.
func unavailable(err error) error {
	if errors.Is(err, mpool.ErrUnavailable) {
		return err
	}
	return fmt.Errorf("%w: %s", mpool.ErrUnavailable, err.Error())
}

// fetch has the plugin make r, and maps it.
func (s *source) fetch(r *region, align int) (base.Region, error) {
	p := r.process
	answer, err := child.Call(p, "Map", p.RPC.Map, &pluginv1.MapRequest{Region: r.id, Size: int64(r.size)})
	if err != nil {
		return base.Region{}, err
	}
	f, err := p.ReceiveFile(r.id)
	if errors.Is(err, wire.ErrNoRoom) {
		return base.Region{}, errors.Join(p.Errorf(mpool.ErrUnavailable, "sent a region, but %w", err), r.unmap())
	}
	if err != nil {
		// Whatever it sends later would be taken for the next region's.
		return base.Region{}, p.Kill("was killed, since it answered Map but " + err.Error())
	}
	r.offset = answer.GetOffset()
	mem, err := s.mapFile(r, f, align)
	_ = f.Close() // the mapping keeps the file
	if err != nil {
		return base.Region{}, errors.Join(err, r.unmap())
	}
	return base.Region{Bytes: mem, Native: r}, nil
}

func (s *source) Unmap(mapped base.Region) error {
	r := mapped.Native.(*region)
	// Once a dead plugin's file is unmapped, a new region may have its inode number.
	s.forget(r)
	if err := sys.Unmap(mapped.Bytes); err != nil {
		return errors.Join(err, s.remember(r))
	}
	return r.unmap()
}

// DiscardPart implements core.Divisible. Unmapping would not do, since any page that
// stays mapped keeps all of the file.
func (*source) DiscardPart(part core.Part) error {
	err := sys.DiscardShared(part)
	if errors.Is(err, errors.ErrUnsupported) {
		return core.ErrPagesKept
	}
	return err
}

func (s *source) CanPin() bool { return s.pins }

func (*source) PinExternal(native any, size int, access mpool.Access) (pins.ExternalPin, error) {
	r := native.(*region)
	p := r.process
	keys, err := child.Call(p, "Pin", p.RPC.Pin, &pluginv1.PinRequest{Region: r.id, Size: int64(size), Access: uint32(access)})
	return pins.ExternalPin{Owner: &p.Pins, Local: keys.GetLkey(), Remote: keys.GetRkey(), Release: r.unpin}, err
}

func (s *source) Close() error {
	defer child.RemoveLeftovers()
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.process
	if p == nil {
		return nil
	}
	defer p.Stop()
	_, err := child.Call(p, "Close", p.RPC.Close, &pluginv1.Empty{})
	return unlessLost(p, err)
}

// unlessLost ignores a failed clean-up call if the process is dead, which cleaned up too.
func unlessLost(p *child.Process, err error) error {
	if p.Lost() {
		return nil
	}
	return err
}
