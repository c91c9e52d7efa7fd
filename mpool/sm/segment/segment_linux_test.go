package segment

import (
	"bytes"
	"context"
	"errors"
	"math"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/rawfile"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
)

func TestAPeerSeesBothAreasAtTheAlignment(t *testing.T) {
	eachBacking(t, func(t *testing.T, o Options) {
		for _, o.Align = range []int{8, 4096, 4 << 20} {
			o.ControlSize, o.DataSize = 100, 5000
			s, p := kept(t)(Create(o)), startPeer(t)
			if cap(s.Control()) != 100 || cap(s.Data()) != 5000 || raw.Addr(s.Data())%uintptr(o.Align) != 0 {
				t.Fatalf("areas of %d and %d bytes at %p", cap(s.Control()), cap(s.Data()), s.Data())
			}
			copy(s.Control(), "control")
			p.expect("", "attach", s.Descriptor())
			p.expect("control", "control", 7)
			p.expect("0", "misalignment", o.Align)
			p.expect("", "write", "data")
			if string(s.Data()[:4]) != "data" {
				t.Fatal("the peer's write is not visible")
			}
			testenv.Must(t, s.Close())
			p.expect("data", "read", 4)
			p.expect("", "close")
			if exists(t, s.Descriptor()) {
				t.Fatal("the segment was left behind")
			}
		}
	})
}

func TestRacingProcessesAreGrantedEachByteOnce(t *testing.T) {
	eachBacking(t, func(t *testing.T, o Options) {
		o.DataSize = 1 << 20
		s, peers := kept(t)(Create(o)), []*peer{startPeer(t), startPeer(t), startPeer(t)}
		for _, p := range peers {
			p.expect("", "attach", s.Descriptor())
		}
		for _, p := range peers {
			p.send("drain")
		}
		for _, p := range peers {
			if answer := p.answer(); answer != "" {
				t.Fatal(answer)
			}
		}
		if once := bytes.Count(s.Data(), []byte{1}); once != o.DataSize {
			t.Fatalf("%d of %d bytes were granted once", once, o.DataSize)
		}
	})
}

func TestARefusedAllocTakesNothing(t *testing.T) {
	s := kept(t)(Create(Options{Dir: t.TempDir(), DataSize: 200, Align: 128}))
	for _, c := range []struct {
		size, align, offset int
		err                 error
	}{
		{1, 0, 0, nil}, {0, 0, 0, nil}, {-1, 0, 0, mpool.ErrInvalid}, {1, 3, 0, mpool.ErrInvalid}, {1, 256, 0, mpool.ErrInvalid},
		{math.MaxInt, 1, 0, mpool.ErrTooLarge}, {200, 1, 0, mpool.ErrNoMemory}, {73, 128, 0, mpool.ErrNoMemory},
		{1, 0, 64, nil}, {135, 1, 65, nil}, {1, 1, 0, mpool.ErrNoMemory},
	} {
		mem, offset, err := s.Alloc(c.size, c.align)
		if !errors.Is(err, c.err) || offset != c.offset || err == nil && cap(mem) != c.size {
			t.Fatalf("Alloc(%d, %d) = %d bytes at %d, %v", c.size, c.align, cap(mem), offset, err)
		}
	}
}

func TestACrashAfterTheWaitLeavesNothing(t *testing.T) {
	eachBacking(t, func(t *testing.T, o Options) {
		creator, first, second := startPeer(t), startPeer(t), startPeer(t)
		d := creator.create(o.Dir)
		creator.send("wait", 3)
		first.expect("", "attach", d)
		first.kill()
		second.expect("", "attach", d)
		if answer := creator.answer(); answer != "" {
			t.Fatal(answer)
		}
		_, err := Attach(d)
		testenv.WantError(t, err, mpool.ErrStale, "unlinked")
		creator.expect("", "write", "kept")
		creator.kill()
		second.expect("kept", "read", 4)
		second.kill()
		if exists(t, d) {
			t.Fatal("the segment was left behind")
		}
	})
}

func TestAProcessCountsOnceAndTheWaitSleeps(t *testing.T) {
	s, p := kept(t)(Create(Options{Dir: t.TempDir(), DataSize: 1})), startPeer(t)
	kept(t)(Attach(s.Descriptor()))
	for range 3 {
		p.expect("", "attach", s.Descriptor())
		p.expect("", "close")
	}
	const wait = 200 * time.Millisecond
	ctx, cancel := context.WithTimeout(t.Context(), wait)
	defer cancel()
	var before, after syscall.Rusage
	testenv.Must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &before))
	testenv.WantError(t, s.UnlinkAfter(ctx, 3), context.DeadlineExceeded, "2 of 3")
	testenv.Must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &after))
	if busy := time.Duration(after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano()); busy > wait/2 {
		t.Errorf("waiting took %v of processor time", busy)
	}
	if !exists(t, s.Descriptor()) {
		t.Error("a wait that failed unlinked the segment")
	}
	testenv.WantError(t, s.UnlinkAfter(ctx, 0), mpool.ErrInvalid, "creator counts")
}

func TestCloseAndUnlinkEndAWait(t *testing.T) {
	for want, end := range map[error]func(*Segment) error{mpool.ErrClosed: (*Segment).Close, mpool.ErrStale: (*Segment).Unlink} {
		s, result := kept(t)(Create(Options{Dir: t.TempDir(), DataSize: 1})), make(chan error)
		go func() { result <- s.UnlinkAfter(t.Context(), 2) }()
		time.Sleep(10 * time.Millisecond)
		testenv.Must(t, end(s))
		testenv.WantError(t, <-result, want, "")
	}
}

func TestAllocRacingCloseIsRefused(t *testing.T) {
	s := kept(t)(Create(Options{Dir: t.TempDir(), DataSize: 1 << 20}))
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for err := error(nil); !errors.Is(err, mpool.ErrClosed); {
				_, _, err = s.Alloc(1, 1)
			}
		})
	}
	time.Sleep(time.Millisecond)
	testenv.Must(t, s.Close())
	group.Wait()
	testenv.WantError(t, s.Unlink(), mpool.ErrClosed, "closed")
	if s.Data() != nil || s.Control() != nil {
		t.Error("a closed segment still has areas")
	}
}

func TestManyAttachmentsShareOneMapping(t *testing.T) {
	d := startPeer(t).create(t.TempDir())
	mappings := func() int { return strings.Count(string(read(t, "/proc/self/maps")), d.path) }
	var all []*Segment
	for range 100 {
		all = append(all, kept(t)(Attach(d)))
	}
	for _, s := range all {
		if n := mappings(); n != 1 {
			t.Fatalf("%d mappings", n)
		}
		s.Data()[0]++
		testenv.Must(t, errors.Join(s.Close(), s.Close()))
	}
	if mappings() != 0 || !exists(t, d) {
		t.Fatal("the last reference must unmap the segment and leave its file")
	}
}

func TestAThousandSegmentsNeedNoFileDescriptors(t *testing.T) {
	p := startPeer(t)
	p.expect("", "nofile", 32)
	for range 1000 {
		p.expect("", "attach", kept(t)(Create(Options{DataSize: 1, Align: 64})).Descriptor())
	}
}

func TestAFullTmpfsIsAnErrorAndLeavesNoFile(t *testing.T) {
	dir := t.TempDir()
	p, err := tryPeer(t, &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	})
	if err != nil {
		testenv.Missing(t, "user namespaces: %v", err)
	}
	if answer := p.ask("tmpfs", dir); answer != "" {
		testenv.Missing(t, "mounts in a user namespace: %s", answer)
	}
	p.create(dir)
	answer := p.ask("create", dir)
	for _, want := range []string{mpool.ErrNoMemory.Error(), dir, "2.0 MiB", "left"} {
		if !strings.Contains(answer, want) {
			t.Errorf("%q lacks %q", answer, want)
		}
	}
	p.expect("1", "count", dir)
}

func TestAProcessCountsOnceHoweverManySegmentsItLeaves(t *testing.T) {
	p, o := startPeer(t), Options{DataSize: 1, Align: 64}
	first := kept(t)(Create(o))
	visit := func(s *Segment) {
		p.expect("", "attach", s.Descriptor())
		p.expect("", "close")
	}
	visit(first)
	for range 4200 {
		visit(kept(t)(Create(o)))
	}
	visit(first)
	if n := first.m.peers().Load(); n != 2 {
		t.Errorf("%d processes were counted", n)
	}
}

func TestAProcessForgetsTheSegmentsThatAreGone(t *testing.T) {
	eachBacking(t, func(t *testing.T, o Options) {
		attached.left, attached.pruneAt = map[location]rawfile.ID{}, 0
		p := startPeer(t)
		for range 20 {
			testenv.Must(t, kept(t)(Attach(p.create(o.Dir))).Close())
			p.expect("", "close")
		}
		if len(attached.left) > 2 {
			t.Errorf("it remembers %d", len(attached.left))
		}
	})
}

func TestAWaitEndsWhenTheFileIsDeleted(t *testing.T) {
	s := kept(t)(Create(Options{Dir: t.TempDir(), DataSize: 1}))
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	time.AfterFunc(10*time.Millisecond, func() { _ = os.Remove(s.descriptor.path) })
	testenv.WantError(t, s.UnlinkAfter(ctx, 2), mpool.ErrStale, "lost its file when 1 of 2")
	_, _, err := s.Alloc(1, 1)
	testenv.Must(t, err)
}

func TestNoFileTakesAClosedStandardDescriptor(t *testing.T) {
	dir := t.TempDir()
	theirs, mine, mem := startPeer(t).create(dir), kept(t)(Create(Options{Dir: dir, DataSize: 1})), privatePages(t, 1)
	for name, call := range map[string]func() (*Segment, error){
		"Create": func() (*Segment, error) { return Create(Options{Dir: dir, DataSize: 1}) },
		"Attach": func() (*Segment, error) { return Attach(theirs) },
		"Adopt":  func() (*Segment, error) { return Adopt(mem, Options{Backing: SystemV}) },
		"Unlink": func() (*Segment, error) { return nil, mine.Unlink() },
	} {
		saved, err := unix.Dup(0)
		testenv.Must(t, errors.Join(err, unix.Close(0)))
		s, err := call()
		// If the number is free now, the call's own file had it meanwhile.
		holder, _ := os.Readlink("/proc/self/fd/0")
		testenv.Must(t, errors.Join(err, unix.Dup3(saved, 0, 0), unix.Close(saved)))
		if holder != os.DevNull {
			t.Errorf("%s left descriptor 0 to %q", name, holder)
		}
		if s != nil {
			testenv.Must(t, s.Close())
		}
	}
}
