package segment

import (
	"bytes"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/rawfile"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
)

// placed writes a file, and returns the fixture's descriptor pointing at it.
func placed(t *testing.T, contents []byte) Descriptor {
	t.Helper()
	d := fixtures["testdata/v1-file.descriptor"]
	d.path = filepath.Join(t.TempDir(), "fixture")
	testenv.Must(t, os.WriteFile(d.path, contents, 0o600))
	return d
}

func TestASegmentOfEachVersionAttaches(t *testing.T) {
	for _, version := range []string{"v1", "v2"} {
		d := fixtures["testdata/"+version+"-file.descriptor"]
		d.path = placed(t, read(t, "testdata/"+version+".segment")).path
		s := kept(t)(Attach(d))
		if !bytes.HasPrefix(s.Control(), []byte("control area")) || !bytes.HasPrefix(s.Data(), []byte("data area")) {
			t.Errorf("%s: the areas hold %q and %q", version, s.Control(), s.Data())
		}
		if _, offset, err := s.Alloc(1, 1); offset != 9 || s.m.peers().Load() != 3 {
			t.Errorf("%s: Alloc gave offset %d, %v, with %d peers", version, offset, err, s.m.peers().Load())
		}
	}
}

func TestASegmentMoreOpenThanItsDescriptorIsRefused(t *testing.T) {
	eachBacking(t, func(t *testing.T, o Options) {
		o.DataSize, o.Mode = 1, 0o660
		d, p := kept(t)(Create(o)).Descriptor(), startPeer(t)
		if d.Mode() != o.Mode {
			t.Errorf("the descriptor has mode %v", d.Mode())
		}
		for mode, refused := range map[uint16]bool{0o600: false, 0o660: false, 0o664: true, 0o602: true} {
			if o.Backing == File {
				testenv.Must(t, os.Chmod(d.path, fs.FileMode(mode)))
			} else {
				var stat unix.SysvShmDesc
				_, err := unix.SysvShmCtl(d.shmID, unix.IPC_STAT, &stat)
				testenv.Must(t, err)
				reflect.ValueOf(&stat.Perm.Mode).Elem().SetUint(uint64(mode)) // its width differs between architectures
				_, err = unix.SysvShmCtl(d.shmID, unix.IPC_SET, &stat)
				testenv.Must(t, err)
			}
			if !refused {
				p.expect("", "attach", d)
				p.expect("", "close")
			} else if answer := p.ask("attach", d); !strings.Contains(answer, "more open than the 0660") {
				t.Errorf("at mode %#o: %q", mode, answer)
			}
		}
	})
}

func TestADamagedFileIsRefusedAndLeftAlone(t *testing.T) {
	good := read(t, "testdata/v1.segment")
	refused := func(contents []byte, kind error, words string) {
		t.Helper()
		d := placed(t, contents)
		_, err := Attach(d)
		testenv.WantError(t, err, kind, words)
		if !bytes.Equal(read(t, d.path), contents) || strings.Contains(string(read(t, "/proc/self/maps")), d.path) {
			t.Fatalf("the file was changed or left mapped after %v", err)
		}
	}
	changed := func(at int, by byte) []byte {
		b := bytes.Clone(good)
		b[at] ^= by
		return b
	}
	refused(nil, mpool.ErrCorrupt, "less than a header")
	refused(good[:rawfile.FixedSize], mpool.ErrCorrupt, "cut to")
	refused(good[:len(good)-1], mpool.ErrCorrupt, "cut to")
	refused(bytes.Repeat([]byte("foreign "), 100), mpool.ErrCorrupt, "not a raw segment")
	refused(changed(rawfile.VersionAt, 2), errors.ErrUnsupported, "version 3")
	refused(changed(rawfile.VersionAt, 3), mpool.ErrCorrupt, "version 2 and its descriptor 1")
	refused(changed(rawfile.CursorAt+7, 0xff), mpool.ErrCorrupt, "are allocated")
	for at := range rawfile.FixedSize {
		refused(changed(at, 0x40), mpool.ErrCorrupt, "left as it is")
	}
}

func TestDamageAfterAttachingReachesNothingOutside(t *testing.T) {
	s := kept(t)(Create(Options{Dir: t.TempDir(), DataSize: 100}))
	copy(s.m.mem, bytes.Repeat([]byte{0xff}, rawfile.HeaderSize))
	_, _, err := s.Alloc(1, 1)
	testenv.WantError(t, err, mpool.ErrCorrupt, "are allocated")
	testenv.Must(t, s.Close())
	if exists(t, s.Descriptor()) {
		t.Error("the file was left behind")
	}
}

func TestWhatIsNotTheCreatorsFileIsRefused(t *testing.T) {
	d := placed(t, read(t, "testdata/v1.segment"))
	link, fifo := d, d
	link.path, fifo.path = d.path+".link", d.path+".fifo"
	testenv.Must(t, errors.Join(os.Symlink(d.path, link.path), syscall.Mkfifo(fifo.path, 0o600)))
	_, err := Attach(link)
	testenv.WantError(t, err, mpool.ErrInvalid, "symbolic link")
	_, err = Attach(fifo)
	testenv.WantError(t, err, mpool.ErrInvalid, "not a regular file")

	if err := os.Chown(d.path, 4242, -1); err != nil {
		testenv.Missing(t, "root, to give a file away: %v", err)
	}
	_, err = Attach(d)
	testenv.WantError(t, err, mpool.ErrInvalid, "user 4242")
	testenv.WantError(t, err, mpool.ErrStale, "")
	d.owner = 4242
	kept(t)(Attach(d))
}

func TestCreateNeverTakesANameThatIsInUse(t *testing.T) {
	dir := t.TempDir()
	testenv.Must(t, errors.Join(os.WriteFile(dir+"/file", []byte("mine"), 0o600), os.Symlink(dir+"/target", dir+"/link")))
	for _, name := range []string{"file", "link"} {
		_, err := Create(Options{Dir: dir, Name: name, DataSize: 1})
		testenv.WantError(t, err, fs.ErrExist, name)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 2 || string(read(t, dir+"/file")) != "mine" {
		t.Errorf("the directory now has %v", entries)
	}
}

func TestAnEarlierSegmentsDescriptorIsStale(t *testing.T) {
	eachBacking(t, func(t *testing.T, o Options) {
		if o.DataSize = 100; o.Backing == File {
			o.Name = "same"
		}
		earlier := kept(t)(Create(o))
		d := earlier.Descriptor()
		testenv.Must(t, earlier.Close())
		_, err := Attach(d)
		testenv.WantError(t, err, mpool.ErrStale, "does not exist")
		for _, o.DataSize = range []int{100, 200} {
			later := kept(t)(Create(o))
			d.shmID = later.descriptor.shmID // as if the kernel had reused the id
			_, err = Attach(d)
			testenv.WantError(t, err, mpool.ErrStale, "another segment")
			if o.Backing == SystemV {
				clear(later.m.mem) // and for another program
				_, err = Attach(d)
				testenv.WantError(t, err, mpool.ErrStale, "another segment")
			}
			testenv.Must(t, later.Close())
		}
	})
}

func TestClosingLeavesALaterSegmentOfTheSameName(t *testing.T) {
	o := Options{Dir: t.TempDir(), Name: "same", DataSize: 1, Mode: 0o666}
	earlier := kept(t)(Create(o))
	testenv.Must(t, earlier.Unlink())
	later := kept(t)(Create(o))
	testenv.Must(t, earlier.Close())
	if info, err := os.Stat(later.descriptor.path); err != nil || info.Mode().Perm() != o.Mode {
		t.Fatalf("the later file: %v, %v", info, err)
	}
}

func TestBadOptionsAreRefusedByName(t *testing.T) {
	dir := t.TempDir()
	for words, o := range map[string]Options{
		"one must be set": {},
		"DataSize is -1":  {DataSize: -1},
		"Align is 3":      {DataSize: 1, Align: 3},
		"Mode is 0400":    {DataSize: 1, Mode: 0o400},
		"Backing is 9":    {DataSize: 1, Backing: 9},
		"has no file":     {DataSize: 1, Backing: SystemV},
		`Name is "a/b"`:   {DataSize: 1, Name: "a/b"},
		`Name is ".."`:    {DataSize: 1, Name: ".."},
		"256 bytes":       {DataSize: 1, Name: strings.Repeat("n", 256)},
	} {
		o.Dir = dir
		_, err := Create(o)
		testenv.WantError(t, err, mpool.ErrInvalid, words)
	}
	_, err := Create(Options{Dir: dir, DataSize: math.MaxInt, ControlSize: math.MaxInt})
	testenv.WantError(t, err, mpool.ErrTooLarge, "limit")
	_, err = Create(Options{Dir: dir + "/missing", DataSize: 1})
	testenv.WantError(t, err, mpool.ErrUnavailable, "missing")
	_, err = Attach(Descriptor{})
	testenv.WantError(t, err, mpool.ErrInvalid, "zero Descriptor")
}
