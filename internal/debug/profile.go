package debug

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

const profileInterval = time.Second

// files has each profile that is being written, since the pools of a process
// usually take one path from one configuration. The mutex guards them too.
var files = struct {
	sync.Mutex
	byPath map[string]*file
}{byPath: map[string]*file{}}

type file struct {
	path    string
	pools   map[*Profile]func() usage
	leaked  usage // by the pools that are finalized
	written []byte
	timer   *time.Timer
	failing atomic.Bool // is read under a pool's mutex, which comes after this one
}

// Profile is one pool's part in a profile. A nil Profile does nothing.
type Profile struct{ file *file }

// randomTag tells apart the containers of a pod, which have one host name and may all be process 1.
var randomTag = fmt.Sprintf("%08x", rand.Uint32())

// expand returns the file that path names for this process.
func expand(path string) string {
	host, _ := os.Hostname() // it fails only without both uname and /proc
	path = strings.NewReplacer("%p", strconv.Itoa(os.Getpid()), "%h", strings.ReplaceAll(host, "/", "_"), "%r", randomTag).Replace(path)
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path // the working directory is gone, as writing will report
}

// OpenProfile starts to write the profile at path, and keeps trying if it cannot.
// It returns nil for an empty path.
func OpenProfile(path string) *Profile {
	if path == "" {
		return nil
	}
	_ = sys.ReserveStdio() // for the timer, which starts the runtime's poller; writing reports a failure
	abs := expand(path)
	files.Lock()
	defer files.Unlock()
	f := files.byPath[abs]
	if f == nil {
		f = &file{path: abs, pools: map[*Profile]func() usage{}, leaked: usage{}}
		_ = f.write() // as in tick
		files.byPath[abs] = f
		proc.Outside(func() { f.timer = time.AfterFunc(profileInterval, f.tick) })
	}
	p := &Profile{f}
	f.pools[p] = func() usage { return nil }
	return p
}

func (p *Profile) failing() bool { return p != nil && p.file.failing.Load() }

func (p *Profile) follow(current func() usage) {
	if p != nil {
		files.Lock()
		defer files.Unlock()
		p.file.pools[p] = current
	}
}

// Close writes the profile, and leaves in it what the pool still holds.
func (p *Profile) Close() error {
	if p == nil {
		return nil
	}
	files.Lock()
	defer files.Unlock()
	f := p.file
	for at, a := range f.pools[p]() {
		f.leaked.add(at, a)
	}
	delete(f.pools, p)
	if len(f.pools) == 0 {
		f.timer.Stop()
		delete(files.byPath, f.path)
	}
	return f.write()
}

func (f *file) tick() {
	files.Lock()
	defer files.Unlock()
	if len(f.pools) > 0 {
		_ = f.write() // the next tick tries again, and Close reports what lasts
		f.timer.Reset(profileInterval)
	}
}

func (f *file) write() (err error) {
	defer func() { f.failing.Store(err != nil) }()
	total := maps.Clone(f.leaked)
	for _, current := range f.pools {
		for at, a := range current() {
			total.add(at, a)
		}
	}
	data := encode(total)
	switch info, err := os.Lstat(f.path); {
	case err != nil:
	case !info.Mode().IsRegular(): // a rename would destroy a device or a link
		return unwritable(f.path, errors.New("it is not a regular file"))
	case bytes.Equal(data, f.written):
		return nil
	}
	if err := replace(f.path, data); err != nil {
		return unwritable(f.path, err)
	}
	f.written = data
	return nil
}

// replace never lets a reader see half a file.
func replace(path string, data []byte) error {
	if err := sys.ReserveStdio(); err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(path), ".mpool-profile-*")
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	if err = errors.Join(err, temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return nil
}

func unwritable(path string, cause error) error {
	return fmt.Errorf("%w: debug_profile %q cannot be written: %w: name a file in a writable directory", mpool.ErrInvalid, path, cause)
}
