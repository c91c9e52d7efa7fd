package segment

import (
	"bytes"
	"os"
	"syscall"
	"testing"

	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
)

func privatePages(t *testing.T, n int) []byte {
	t.Helper()
	mem, err := sys.MapPrivate(n*sys.PageSize, sys.PageSize)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, sys.Unmap(mem)) })
	return mem
}

func TestAdoptedMemoryIsSharedInPlaceUntilClose(t *testing.T) {
	eachBacking(t, func(t *testing.T, o Options) {
		all := privatePages(t, 4)
		for i := range all {
			all[i] = byte(i % 251)
		}
		mem := all[sys.PageSize : 3*sys.PageSize]
		copy(mem, "before")
		want := bytes.Clone(all)
		o.ControlSize, o.Align = 10, 8
		s, p := kept(t)(Adopt(mem, o)), startPeer(t)
		if &s.Data()[0] != &mem[0] || !bytes.Equal(all, want) {
			t.Fatal("the memory moved or changed")
		}
		p.expect("", "attach", s.Descriptor())
		p.expect("before", "read", 6)
		p.expect("", "write", "shared")
		copy(want[sys.PageSize:], "shared")
		local := kept(t)(Attach(s.Descriptor()))

		testenv.Must(t, s.Close())
		p.expect("", "write", "theirs")
		if !bytes.Equal(all, want) || string(local.Data()[:6]) != "theirs" {
			t.Fatalf("after Close the memory has %q and the segment %q", mem[:6], local.Data()[:6])
		}
		testenv.Must(t, local.Close())
		p.kill()
		if exists(t, s.Descriptor()) {
			t.Fatal("the segment was left behind")
		}
		kept(t)(Adopt(mem, o))
	})
}

func TestMemoryThatCannotBeAdoptedIsRefusedWithTheReason(t *testing.T) {
	page, dir := sys.PageSize, t.TempDir()
	mem, partlyShared, readOnly := privatePages(t, 2), privatePages(t, 2), privatePages(t, 1)
	kept(t)(Adopt(partlyShared[page:], Options{Backing: SystemV}))
	testenv.Must(t, syscall.Mprotect(readOnly, syscall.PROT_READ))
	for _, c := range []struct {
		mem   []byte
		o     Options
		words string
	}{
		{nil, Options{}, "empty"},
		{make([]byte, 1<<20), Options{}, "Go heap"},
		{mem[1 : page+1], Options{}, "not page-aligned"},
		{mem[:page+1], Options{}, "not page-aligned"},
		{partlyShared, Options{}, "already shared"},
		{readOnly, Options{}, "r--p"},
		{mem, Options{DataSize: 1}, "DataSize"},
		{mem, Options{Name: "a/b"}, "Name"},
	} {
		c.o.Dir = dir
		_, err := Adopt(c.mem, c.o)
		testenv.WantError(t, err, mpool.ErrInvalid, c.words)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 0 {
		t.Errorf("left behind: %v", entries)
	}
}

func TestCloseSparesWhatTookTheAdoptedMemorysPlace(t *testing.T) {
	mem := privatePages(t, 1)
	s := kept(t)(Adopt(mem, Options{Dir: t.TempDir()}))
	testenv.Must(t, sys.Blank(mem))
	mem[0] = 7
	testenv.WantError(t, s.Close(), mpool.ErrInvalid, "unmapped before Close")
	if mem[0] != 7 || exists(t, s.Descriptor()) {
		t.Error("Close overwrote the new mapping or left the file")
	}
}
