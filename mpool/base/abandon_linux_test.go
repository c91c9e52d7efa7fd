package base_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv/pages"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/sm"
)

// leakOne fills 8 MiB, and finalizes p with one buffer of 64 B held.
func leakOne(t *testing.T, p mpool.Mpool) (leak []byte) {
	t.Helper()
	var others []mpool.Buffer
	for i := range 256 {
		b := must(p.Alloc(32<<10, 0))
		copy(b.Bytes(), bytes.Repeat([]byte{1}, 32<<10))
		if others = append(others, b); i == 128 {
			leak = must(p.Alloc(64, 0)).Bytes()
			copy(leak, "kept")
		}
	}
	for _, b := range others {
		want(t, p.Free(b), nil)
	}
	want(t, p.Finalize(), mpool.ErrLeak)
	if leak[4] = '!'; string(leak[:5]) != "kept!" {
		t.Errorf("the leak begins with %q", leak[:5])
	}
	return leak
}

func TestALeakKeepsOnlyItsPagesMapped(t *testing.T) {
	for name, o := range map[string]base.Options{
		"bucket": {}, "direct": {Allocator: base.Direct}, "pinned": {Registrar: newDevice()}, "debug": {Debug: true}, "shared": {},
	} {
		t.Run(name, func(t *testing.T) {
			var p mpool.Mpool
			if name == "shared" {
				p = must(sm.Open(sm.Options{Dir: t.TempDir(), Size: 32 << 20}))
			} else {
				p = must(base.New(base.Anonymous(), base.Spec{}, o))
			}
			// The kernel merges a direct buffer's mapping with any neighbour.
			if size := pages.Smaps(t, leakOne(t, p), "Size"); size > 64<<10 && name != "direct" {
				t.Errorf("%d bytes stay mapped", size)
			}
		})
	}
}

// outside is a Pager of another package's, which lists the regions that it has out.
type outside struct {
	base.Pager
	regions []base.Region
	closed  bool
}

func (s *outside) Map(size, align int) (base.Region, error) {
	r, err := s.Pager.Map(size, align)
	s.regions = append(s.regions, r)
	return r, err
}

func (s *outside) Unmap(r base.Region) error {
	for i := range s.regions {
		if len(s.regions[i].Bytes) > 0 && &s.regions[i].Bytes[0] == &r.Bytes[0] {
			s.regions[i].Bytes = nil
		}
	}
	return s.Pager.Unmap(r)
}

func (s *outside) Release(r base.Region, offset, size int) error {
	if s.closed {
		return errors.New("released after Close")
	}
	return s.Pager.Release(r, offset, size)
}

func (s *outside) Close() error {
	s.closed = true
	return nil
}

func TestAnOutsidePagerKeepsALeaksRegionMappedAndReleasesItsOtherPages(t *testing.T) {
	for _, registrar := range []base.Registrar{nil, newDevice()} {
		source := &outside{Pager: base.Anonymous()}
		leakOne(t, must(base.New(source, base.Spec{Size: 16 << 20}, base.Options{Registrar: registrar})))
		for _, r := range source.regions {
			// This reads every page, and a released one has zeros.
			if ones := bytes.Count(r.Bytes, []byte{1}); ones > 0 {
				t.Errorf("%d bytes of freed buffers are still there", ones)
			}
		}
	}
}

func TestManyLeaksLeaveFewMappings(t *testing.T) {
	p := must(base.New(base.Anonymous(), base.Spec{}, base.Options{}))
	var all []mpool.Buffer
	for i := range 2000 {
		all = append(all, must(p.Alloc(4096, 0)))
		copy(all[i].Bytes(), fmt.Sprint(i, "."))
	}
	for i := 1; i < len(all); i += 2 {
		want(t, p.Free(all[i]), nil)
	}
	before := mappings()
	want(t, p.Finalize(), mpool.ErrLeak)
	if more := mappings() - before; more > 50 {
		t.Errorf("the leaks made %d mappings", more)
	}
	for i := 0; i < len(all); i += 2 {
		if !bytes.HasPrefix(all[i].Bytes(), fmt.Append(nil, i, ".")) {
			t.Fatalf("leak %d has changed", i)
		}
	}
}

func mappings() int { return bytes.Count(must(os.ReadFile("/proc/self/maps")), []byte("\n")) }
