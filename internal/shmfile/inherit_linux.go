package shmfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// inheritVariable holds an inheritance as JSON. Parent and child may be different
// releases, so fields are only ever added.
const inheritVariable = "MCAPOOL_SM_INHERIT"

type inheritance struct {
	Meta       descriptor    `json:"meta"`
	Data       descriptor    `json:"data"`
	Stem       []byte        `json:"stem"`        // the files' path without its suffix, which need not be UTF-8; empty for memfds
	TransitTTL time.Duration `json:"transit_ttl"` // the parent's own, as is Backlog
	Name       string        `json:"name"`
	Lock       int           `json:"lock"` // the byte of Meta that keeps the segment for the child
	Backlog    int           `json:"backlog"`
}

// descriptor has the file's identity too, because the variable may reach a
// grandchild in which the number means something else.
type descriptor struct {
	FD     int    `json:"fd"`
	Device uint64 `json:"device"`
	Inode  uint64 `json:"inode"`
}

func describe(fd int) (descriptor, error) {
	var info syscall.Stat_t
	err := sys.Uninterrupted(func() error { return syscall.Fstat(fd, &info) })
	return descriptor{fd, uint64(info.Dev), info.Ino}, err //nolint:unconvert // Dev is narrower on some architectures
}

// Export arranges for cmd's process to inherit the files.
func (f *Files) Export(cmd *exec.Cmd) error {
	if cmd == nil || cmd.Process != nil {
		return fmt.Errorf("%w: the command is nil or has started: call Export before Start", mpool.ErrInvalid)
	}
	if slices.ContainsFunc(cmd.ExtraFiles, func(file *os.File) bool { return file != nil && strings.HasSuffix(file.Name(), metaSuffix) }) &&
		slices.ContainsFunc(cmd.Env, func(v string) bool { return strings.HasPrefix(v, inheritVariable+"=") }) {
		return fmt.Errorf("%w: the command has a pool already, and can inherit only one: let it open others by name", mpool.ErrInvalid)
	}
	lock, err := f.lockForChild()
	if err != nil {
		return err
	}
	meta, metaErr := describe(int(f.meta.Fd()))
	data, dataErr := describe(int(f.data.Fd()))
	const firstExtraFile = 3
	meta.FD = firstExtraFile + len(cmd.ExtraFiles)
	data.FD = meta.FD + 1
	text, err := json.Marshal(inheritance{meta, data, []byte(f.stem), f.ttl, f.name, lock, f.backlog})
	if err := errors.Join(metaErr, dataErr, err); err != nil {
		return sys.Failed(err, "exporting a pool")
	}
	cmd.ExtraFiles = append(cmd.ExtraFiles, f.exported, f.data)
	cmd.Env = append(cmd.Environ(), inheritVariable+"="+string(text))
	return nil
}

// lockForChild keeps the segment and its name for a child that has yet to join. The
// lock is on the description that the child inherits, so it outlasts this peer, and
// ends by itself if the child is never started or dies.
func (f *Files) lockForChild() (at int, err error) {
	if f.exported == nil {
		if err := sys.ReserveStdio(); err != nil {
			return 0, err
		}
		if f.exported, err = reopen(f.meta); err != nil {
			return 0, err
		}
	}
	at = firstExportByte + f.exports
	f.exports++
	_, err = sys.SetLock(f.exported, at, sys.Shared)
	return at, err
}

var inheritMu sync.Mutex

// takeInheritance reads the variable, and removes it once the descriptors are known good.
func takeInheritance() (b inheritance, err error) {
	inheritMu.Lock()
	defer inheritMu.Unlock()
	text, ok := os.LookupEnv(inheritVariable)
	if !ok {
		return b, fmt.Errorf("%w: there is no pool to inherit, as %s is not set: call sm.Export in the parent, and inherit only once",
			mpool.ErrUnavailable, inheritVariable)
	}
	if err := json.Unmarshal([]byte(text), &b); err != nil {
		return b, fmt.Errorf("%w: %s is %.200q: leave it as sm.Export set it: %w", mpool.ErrInvalid, inheritVariable, text, err)
	}
	for _, want := range [...]descriptor{b.Meta, b.Data} {
		got, err := describe(want.FD)
		if err != nil && !errors.Is(err, syscall.EBADF) {
			return b, sys.Failed(err, "examining descriptor %d of an inherited pool", want.FD)
		}
		if err != nil || got != want || b.Meta.FD == b.Data.FD {
			return b, fmt.Errorf("%w: descriptor %d is not the pool that %s describes: a wrapper such as sudo or ssh may have closed it",
				mpool.ErrInvalid, want.FD, inheritVariable)
		}
	}
	return b, os.Unsetenv(inheritVariable)
}

// Inherit joins the segment that the parent exported.
func Inherit() (*Files, error) {
	if err := sys.ReserveStdio(); err != nil {
		return nil, err
	}
	b, err := takeInheritance()
	if err != nil {
		return nil, err
	}
	f := &Files{name: b.Name, stem: string(b.Stem), ttl: b.TransitTTL, backlog: b.Backlog}
	syscall.CloseOnExec(b.Meta.FD)
	syscall.CloseOnExec(b.Data.FD)
	inherited := os.NewFile(uintptr(b.Meta.FD), f.metaPath())
	f.data = os.NewFile(uintptr(b.Data.FD), f.dataPath())
	err = f.joinInherited(inherited)
	if b.Lock >= firstExportByte {
		_, unlockErr := sys.SetLock(inherited, b.Lock, sys.Unlocked)
		err = errors.Join(err, unlockErr)
	}
	if err := errors.Join(err, inherited.Close()); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// joinInherited keeps nothing of the inherited description, which siblings share.
func (f *Files) joinInherited(inherited *os.File) (err error) {
	dir := unnamedDir
	if f.stem != "" {
		dir = filepath.Dir(f.stem)
	}
	if f.Volume, err = sys.VolumeOf(sys.ProcPath(inherited), dir); err != nil {
		return sys.FailedWithoutProc(err, "examining an inherited pool")
	}
	if f.meta, err = reopen(inherited); err != nil {
		return err
	}
	if f.locks, err = reopen(inherited); err != nil {
		return err
	}
	if err := awaitShared(f.locks, presenceByte, "removing ", nil); err != nil {
		return err
	}
	head, err := f.readHead()
	switch {
	case err != nil:
		return err
	case head.Version != format.Version:
		return fmt.Errorf("%w: the parent's pool has format version %d, and this program uses version %d: upgrade the parent too",
			mpool.ErrUnavailable, head.Version, format.Version)
	case head.Phase != format.Ready:
		return fmt.Errorf("%w: the inherited pool has ended with its last peer: call sm.Export for each child", mpool.ErrUnavailable)
	}
	f.present = true
	if err := checkLength(f.data, f.Identity.Size); err != nil {
		return err
	}
	return f.mapMeta()
}
