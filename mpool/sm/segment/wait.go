package segment

import (
	"context"
	"fmt"
	"time"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/rawfile"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// longestSleep bounds the cost of a wake-up that never comes: a peer may be
// killed between counting itself and waking the waiters, and a cancellation may
// fall just before the sleep starts.
const longestSleep = 100 * time.Millisecond

// UnlinkAfter sleeps until n processes have attached, the creator included, and
// then calls Unlink. A process counts once, and still counts after it has closed
// the segment or died. Any number of peers may wait.
//
// If ctx ends first, the error matches ctx.Err() and the segment stays linked. If
// it is unlinked or its file is deleted with fewer than n, the error is
// [mpool.ErrStale].
func (s *Segment) UnlinkAfter(ctx context.Context, n int) error {
	if n < 1 || n > unlinked-1 {
		return invalid("UnlinkAfter %d processes: the creator counts, so use 1 to %d", n, unlinked-1)
	}
	word, _, _, err := s.poll()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { sys.FutexWake(word) })()
	for {
		_, seen, lost, err := s.poll()
		switch count := int(seen &^ unlinked); {
		case err != nil:
			return err
		case count >= n:
			return s.Unlink()
		case seen&unlinked != 0:
			return fmt.Errorf("%w: %s was unlinked when %d of %d processes had attached, so no more can", mpool.ErrStale, s.descriptor.place(), count, n)
		case lost:
			return fmt.Errorf("%w: %s lost its file when %d of %d processes had attached, so no more can: keep cleaners such as systemd's RemoveIPC away from it",
				mpool.ErrStale, s.descriptor.place(), count, n)
		case ctx.Err() != nil:
			return fmt.Errorf("%d of %d processes have attached to %s: %w", count, n, s.descriptor.place(), ctx.Err())
		}
		// No lock is held, so Close may unmap the word. Only the kernel looks at it
		// here, and that fails with EFAULT instead of a signal.
		sys.FutexWait(word, seen, longestSleep)
	}
}

// poll returns the address and the value of the word that counts peers, and whether
// the file is gone.
func (s *Segment) poll() (addr uintptr, value uint32, lost bool, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.m == nil {
		return 0, 0, false, s.closed()
	}
	lost = s.m.lostName() // first, so that the count includes all who came before the loss
	return raw.Addr(s.m.mem[rawfile.PeersAt:]), s.m.peers().Load(), lost, nil
}

func (m *mapping) wake() { sys.FutexWake(raw.Addr(m.mem[rawfile.PeersAt:])) }
