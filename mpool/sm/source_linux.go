package sm

import (
	"errors"
	"os/exec"
	"sync"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/peer"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool/base"
)

// source has one region: the segment's data.
type source struct {
	*shmfile.Files
	data  []byte
	label string
	uid   uint32

	mu     sync.Mutex
	closed bool
}

var (
	_ base.Pager        = (*source)(nil)
	_ peer.Segment      = (*source)(nil)
	_ core.SharedSource = (*source)(nil)
	_ core.Divisible    = (*source)(nil)
)

// unclosed keeps sources from the collector, which would close their locks. The pool
// may have been dropped, or have been finalized with blocks that it cannot give up.
var unclosed sync.Map

func (s *source) Map(size, align int) (_ base.Region, err error) {
	unclosed.Store(s, nil)
	if s.data, err = s.MapData(align); err == nil && size < len(s.data) { // it is pinned, so it will not grow
		s.data, err = s.data[:size], sys.Unmap(s.data[size:])
	}
	return base.Region{Bytes: s.data}, err
}

func (s *source) Settings() peer.Settings {
	settings := s.Files.Settings()
	settings.Label, settings.UID = s.label, s.uid
	return settings
}

// Path is asked at each Locate, since the file may lose its name at any time.
func (s *source) Path() (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return "", core.ErrClosed
	}
	return s.DataPath()
}

func (s *source) Unmap(r base.Region) error { return sys.Unmap(r.Bytes) }

func (s *source) Commit(r base.Region, offset, size int) error {
	return s.BackData(offset, r.Bytes[offset:][:size])
}

func (s *source) Release(_ base.Region, offset, size int) error { return s.ReleaseData(offset, size) }

func (s *source) Privatize(leaked [][]byte) error {
	data := s.data[:s.Size()] // the rest holds no leak, and might not fit under strict overcommit
	private, err := sys.MapSparse(len(data))
	if err == nil {
		for _, mem := range leaked {
			copy(private[raw.Addr(mem)-raw.Addr(s.data):], mem)
		}
		if err = sys.Replace(data, private); err == nil {
			return nil
		}
		err = errors.Join(err, sys.Unmap(private))
	}
	// Losing the contents is better than letting a late writer reach another peer's block.
	if blankErr := sys.Blank(data); blankErr != nil {
		return errors.Join(core.ErrStillShared, blankErr)
	}
	return err
}

// DiscardPart has nothing to do: the pages are the other peers', or were never touched.
func (*source) DiscardPart(core.Part) error { return nil }

func (s *source) Linger() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
}

func (s *source) export(cmd *exec.Cmd) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return core.ErrClosed
	}
	return s.Export(cmd)
}

func (s *source) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	unclosed.Delete(s)
	return s.Files.Close()
}
