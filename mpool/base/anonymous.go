package base

import (
	"errors"
	"syscall"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/sys"
)

// Anonymous returns the source of ordinary private pages.
func Anonymous() Pager { return anonymous{} }

type anonymous struct{}

func (anonymous) Map(size, align int) (Region, error) {
	mem, err := sys.MapPrivate(size, align)
	return Region{Bytes: mem}, err
}

func (anonymous) Unmap(r Region) error { return sys.Unmap(r.Bytes) }

// Commit has nothing to do: the kernel accounted for the region when it was mapped.
func (anonymous) Commit(Region, int, int) error { return nil }

func (a anonymous) Release(r Region, offset, size int) error {
	return a.DiscardPart(r.Bytes[offset:][:size])
}

// DiscardPart implements core.Divisible.
func (anonymous) DiscardPart(part core.Part) error {
	err := sys.Discard(part)
	if errors.Is(err, syscall.EINVAL) { // locked or huge, before Linux 5.18
		return core.ErrPagesKept
	}
	return err
}
