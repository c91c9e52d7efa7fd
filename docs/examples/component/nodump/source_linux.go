package nodump

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/mpool/base"
)

// source embeds a Pager, not a Source, so that the pool still sees Commit and Release.
type source struct {
	base.Pager
	advice []int
}

func (s source) Map(size, align int) (base.Region, error) {
	region, err := s.Pager.Map(size, align)
	if err != nil {
		return base.Region{}, err
	}
	for _, advice := range s.advice {
		if err := unix.Madvise(region.Bytes, advice); err != nil {
			return base.Region{}, errors.Join(fmt.Errorf("nodump: madvise %d: %w", advice, err), s.Unmap(region))
		}
	}
	return region, nil
}

func newSource(fork Fork) (base.Source, error) {
	advice := []int{unix.MADV_DONTDUMP}
	switch fork {
	case Wipe:
		advice = append(advice, unix.MADV_WIPEONFORK)
	case Omit:
		advice = append(advice, unix.MADV_DONTFORK)
	}
	return source{base.Anonymous(), advice}, nil
}

func available() error { return nil }
