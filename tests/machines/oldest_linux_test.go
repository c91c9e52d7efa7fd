package machines

import (
	"bytes"
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/internal/testenv/pages"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/hugepage"
	"github.com/mcapool/mcapool/mpool/mpooltest"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/mpool/store"
)

func TestPoolsKeepTheRulesOnTheOldestKernel(t *testing.T) {
	testenv.OnOldestKernel(t, func() {
		testenv.Shorten(t)
		placed := base.Options{NUMA: base.NUMA{Policy: base.Interleave}}
		mpooltest.Run(t, mpooltest.Config{Open: func(_ *testing.T, size int) mpool.Mpool {
			return must(anon.Open(anon.Options{Size: size, Pool: placed}))
		}})
		dirs := map[mpool.Mpool]string{}
		mpooltest.Run(t, mpooltest.Config{
			Open: func(t *testing.T, size int) mpool.Mpool {
				dir := tmpfsDir(t)
				p := must(sm.Open(sm.Options{Dir: dir, Name: "old", Size: size, OnDemand: true, Pool: placed}))
				dirs[p] = dir
				return p
			},
			Attach: func(_ *testing.T, p mpool.Mpool) mpool.Mpool {
				return must(sm.Open(sm.Options{Dir: dirs[p], Name: "old"}))
			},
		})
	})
}

func TestQueuesNamesAndResizingWorkOnTheOldestKernel(t *testing.T) {
	testenv.OnOldestKernel(t, func() {
		o := sm.Options{Dir: tmpfsDir(t), Name: "old", Size: mib}
		here, there := open(t, o), open(t, o)
		testenv.Must(t, sm.Resize(here, 8*mib))
		receiver := must(queue.OpenReceiver(there, "jobs", queue.Options{}))
		go func() {
			b := must(here.Alloc(3*mib, 0))
			copy(b.Bytes(), "old")
			if err := errors.Join(must(store.Open(here)).Put("job", b, nil), must(queue.OpenSender(here, "jobs", queue.Options{})).Send(t.Context(), b, nil)); err != nil {
				t.Error(err)
			}
		}()
		m := must(receiver.Receive(t.Context()))
		stored, _, err := must(store.Open(there)).Get("job")
		if err != nil || !bytes.HasPrefix(m.Buffer.Bytes(), []byte("old")) || !bytes.Equal(stored.Bytes(), m.Buffer.Bytes()) {
			t.Errorf("the message and the name differ from what was written (error: %v)", err)
		}
	})
}

// A ramfs has no fallocate.
func TestASegmentIsBackedWithoutFallocateOnTheOldestKernel(t *testing.T) {
	testenv.OnOldestKernel(t, func() {
		testenv.Refuse(t, testenv.Refusal{Call: unix.SYS_FALLOCATE, Errno: unix.EOPNOTSUPP})
		dir := tmpfsDir(t)
		b := must(open(t, sm.Options{Dir: dir, Size: 4 * mib}).Alloc(4*mib, 0))
		if resident := must(sys.Resident(b.Bytes())); resident != 4*mib {
			t.Errorf("%d bytes have pages", resident)
		}
	})
}

func TestPopulatingKeepsTheBytesAndRaisesNoSignalOnTheOldestKernel(t *testing.T) {
	testenv.OnOldestKernel(t, func() {
		file, want := must(os.CreateTemp(tmpfsDir(t), "")), bytes.Repeat([]byte("abc"), sys.PageSize)
		must(file.Write(want))
		for name, populate := range map[string]func([]byte, int) error{"writing": sys.Populate, "reading": sys.PopulateRead} {
			mem := must(sys.MapShared(int(file.Fd()), 0, 4*sys.PageSize, sys.PageSize))
			if err := populate(mem, sys.PageSize); !errors.Is(err, unix.ENOSPC) {
				t.Errorf("%s past the end of a file: %v", name, err)
			}
			if mapped := pages.Smaps(t, mem, "Rss"); mapped != len(want) || !bytes.Equal(mem[:len(want)], want) {
				t.Errorf("%s mapped %d bytes, or changed them", name, mapped)
			}
			testenv.Must(t, sys.Unmap(mem))
		}
	})
}

func TestGuestHugePagesArePlacedOnTheOldestKernel(t *testing.T) {
	pages.InGuest(t)
	testenv.OnOldestKernel(t, func() {
		free := pages.Free(t, 1)
		p := must(hugepage.Open(hugepage.Options{Pool: base.Options{NUMA: base.NUMA{Nodes: []int{1}}}}))
		b := must(p.Alloc(2*pages.Huge, pages.Huge))
		if now := pages.Free(t, 1); now != free-2 {
			t.Errorf("Alloc took %d pages of node 1, want 2", free-now)
		}
		_, err := p.Alloc((free-1)*pages.Huge, pages.Huge) // one too many, which only a fault finds
		testenv.WantError(t, err, mpool.ErrNoMemory, "numa_nodes 1")
		testenv.Must(t, errors.Join(p.Free(b), p.Finalize()))
	})
}
