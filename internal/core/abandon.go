package core

import (
	"cmp"
	"errors"
	"slices"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/internal/sys/libc"
)

// These bound the mappings that are left of a region, since the kernel limits a
// process's. The smaller gaps lose their pages and keep their addresses.
const (
	maxUnmappedGaps = 32
	bytesPerGap     = 4 << 20
)

// Abandon is Unmap at Finalize. It keeps the pages of the leaked buffers, which must
// stay writable, and those that a pin reaches for as long as it does.
func (m *Mapping) Abandon(leaked [][]byte) error {
	guard := &m.pool.Pins.Guard
	err := m.detach()
	if source, ok := m.pool.Source.(SharedSource); ok && len(leaked) > 0 {
		err = errors.Join(err, source.Privatize(leaked))
	}
	guard.Unwatch(m.Data)
	if m.pin != nil || errors.Is(err, ErrStillShared) { // a device may use any page of a pinned region
		return err
	}
	finish := func() error {
		if kept := append(guard.Reached(m.Data), leaked...); len(kept) > 0 {
			return m.shrink(m.gaps(kept))
		}
		return m.unmap()
	}
	reached := guard.Reached(m.Data)
	if len(reached) == 0 {
		return errors.Join(err, finish())
	}
	return errors.Join(err, m.discard(m.gaps(append(reached, leaked...))), guard.AfterUnpin(finish))
}

// gap is a run of whole pages in a region.
type gap struct{ offset, size int }

// gaps returns the pages that have none of the kept bytes. It reorders kept.
func (m *Mapping) gaps(kept [][]byte) (gaps []gap) {
	slices.SortFunc(kept, func(a, b []byte) int { return cmp.Compare(raw.Addr(a), raw.Addr(b)) })
	page, from := m.pool.PageSize, 0
	gapUpTo := func(offset int) {
		if to := offset &^ (page - 1); from < to {
			gaps = append(gaps, gap{from, to - from})
		}
	}
	for _, mem := range kept {
		offset := int(raw.Addr(mem) - raw.Addr(m.Data))
		gapUpTo(offset)
		from = max(from, sys.RoundUp(offset+len(mem), page))
	}
	gapUpTo(len(m.Data))
	return gaps
}

// discard gives up the pages of the gaps, if the source has a way.
func (m *Mapping) discard(gaps []gap) error {
	for _, g := range gaps {
		var err error
		libc.Invalidate(m.Data[g.offset:][:g.size])
		m.keepReleased(g.offset)
		m.keepReleased(g.offset + g.size)
		if source, ok := m.pool.Source.(Divisible); ok {
			err = source.DiscardPart(m.Data[g.offset:][:g.size])
		} else if m.pool.Release != nil {
			err = m.pool.Release(m.region, g.offset, g.size)
		}
		if err != nil && !errors.Is(err, ErrPagesKept) {
			return err
		}
	}
	return nil
}

// shrink gives up their addresses too, if the source allows it.
func (m *Mapping) shrink(gaps []gap) error {
	err := m.discard(gaps)
	if _, ok := m.pool.Source.(Divisible); !ok {
		return err
	}
	slices.SortFunc(gaps, func(a, b gap) int { return cmp.Compare(b.size, a.size) })
	for _, g := range gaps[:min(len(gaps), maxUnmappedGaps, 2+len(m.Data)/bytesPerGap)] {
		err = errors.Join(err, sys.Unmap(m.Data[g.offset:][:g.size]))
	}
	return err
}
