package segment

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/mcapool/mcapool/internal/rawfile"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
)

func mounted(t *testing.T, kind, options string) string {
	t.Helper()
	dir := t.TempDir()
	if err := syscall.Mount(kind, dir, kind, 0, options); err != nil {
		testenv.Missing(t, "a mount of %s: %v", kind, err)
	}
	t.Cleanup(func() { testenv.Must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

// abandoned returns a segment of 2 MiB whose creator was killed.
func abandoned(t *testing.T, dir string) Descriptor {
	t.Helper()
	p := startPeer(t)
	defer p.kill()
	return p.create(dir)
}

func TestALackOfRoomReclaimsOnlyWhatNobodyCanWant(t *testing.T) {
	testenv.WithPrivateMounts(t, func() {
		dir := mounted(t, "tmpfs", "size=13m")
		dead, foreign, joined := abandoned(t, dir), abandoned(t, dir), abandoned(t, dir)
		testenv.Must(t, os.Chown(foreign.path, 4242, -1))
		startPeer(t).expect("", "attach", joined)
		stopped, named := startPeer(t), startPeer(t)
		stopped.create(dir)
		testenv.Must(t, stopped.cmd.Process.Signal(syscall.SIGSTOP))
		named.expect("", "named", dir+"/mcapool-raw-"+strings.Repeat("0", 32))
		named.kill()
		testenv.Must(t, os.WriteFile(filepath.Join(dir, fixtureID.DefaultName()), read(t, "testdata/v1.segment"), 0o600))

		o := Options{Dir: dir, DataSize: 2 << 20}
		kept(t)(Create(o))
		if !exists(t, dead) {
			t.Fatal("a segment was reclaimed while there was room")
		}
		kept(t)(Create(o))
		_, err := Create(o)
		testenv.WantError(t, err, mpool.ErrNoMemory, "mpoolctl ls")
		if entries, _ := os.ReadDir(dir); len(entries) != 7 || exists(t, dead) {
			t.Fatalf("the directory has %v", entries)
		}
	})
}

func TestRivalCreatorsAllFindTheReclaimedRoom(t *testing.T) {
	testenv.WithPrivateMounts(t, func() {
		dir, rivals := mounted(t, "tmpfs", "size=9m"), []*peer{startPeer(t), startPeer(t), startPeer(t), startPeer(t)}
		for range 10 {
			for range rivals {
				abandoned(t, dir)
			}
			for _, p := range rivals {
				p.send("create", dir)
			}
			for _, p := range rivals {
				if answer := p.answer(); !strings.HasPrefix(answer, textPrefix) {
					t.Fatal(answer)
				}
			}
			for _, p := range rivals {
				p.expect("", "close")
			}
		}
	})
}

func TestASegmentOnOverlayfsIsNeverTakenForAbandoned(t *testing.T) {
	testenv.WithPrivateMounts(t, func() {
		layers := mounted(t, "tmpfs", "")
		upper, work := layers+"/upper", layers+"/work"
		testenv.Must(t, errors.Join(os.Mkdir(upper, 0o700), os.Mkdir(work, 0o700)))
		dir := mounted(t, "overlay", "lowerdir="+t.TempDir()+",upperdir="+upper+",workdir="+work)
		d := startPeer(t).create(dir)
		if rawfile.Reclaim(dir) || rawfile.Reclaim(upper) || !exists(t, d) {
			t.Fatal("a segment with a living peer was reclaimed")
		}
	})
}

func TestAttachRacingAReclaimGetsAllOrNothing(t *testing.T) {
	dir := t.TempDir()
	for range 100 {
		s := kept(t)(Create(Options{Dir: dir, DataSize: 64 << 10}))
		d := s.Descriptor()
		s.Data()[64<<10-1], s.creator = 7, false // it leaves as a killed creator does
		testenv.Must(t, s.Close())
		var reclaiming sync.WaitGroup
		reclaiming.Go(func() { rawfile.Reclaim(dir) })
		s, err := Attach(d)
		reclaiming.Wait()
		if err != nil {
			testenv.WantError(t, err, mpool.ErrStale, "")
		} else if !exists(t, d) || s.Data()[64<<10-1] != 7 {
			t.Fatal("the segment was reclaimed under its peer")
		} else {
			testenv.Must(t, errors.Join(s.Unlink(), s.Close()))
		}
	}
}

func TestAnAdoptedSegmentIsInUseUntilItsLastPeerCloses(t *testing.T) {
	dir := t.TempDir()
	s := kept(t)(Adopt(privatePages(t, 1), Options{Dir: dir, Name: "adopted"}))
	testenv.WantError(t, rawfile.Remove(dir, "adopted", true, false), rawfile.ErrInUse)
	testenv.Must(t, os.Link(dir+"/adopted", dir+"/other"))
	testenv.Must(t, s.Close())
	testenv.WantError(t, rawfile.Remove(dir, "adopted", true, false), fs.ErrNotExist)
	testenv.Must(t, rawfile.Remove(dir, "other", true, false))
}
