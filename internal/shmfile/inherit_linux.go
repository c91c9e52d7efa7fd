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

	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/mpool"
)

// inheritVariable holds a bequest as JSON. Parent and child may be different
// releases, so fields are only ever added.
const inheritVariable = "MCAPOOL_SM_INHERIT"

type bequest struct {
	Meta       descriptor    `json:"meta"`
	Data       descriptor    `json:"data"`
	Stem       []byte        `json:"stem"` // a path need not be UTF-8
	TransitTTL time.Duration `json:"transit_ttl"`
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
	meta, metaErr := describe(int(f.meta.Fd()))
	data, dataErr := describe(int(f.data.Fd()))
	const firstExtraFile = 3
	meta.FD = firstExtraFile + len(cmd.ExtraFiles)
	data.FD = meta.FD + 1
	text, err := json.Marshal(bequest{meta, data, []byte(f.stem), f.ttl})
	if err := errors.Join(metaErr, dataErr, err); err != nil {
		return sys.Failed(err, "exporting a pool")
	}
	cmd.ExtraFiles = append(cmd.ExtraFiles, f.meta, f.data)
	cmd.Env = append(cmd.Environ(), inheritVariable+"="+string(text))
	return nil
}

var inheritMu sync.Mutex

// takeBequest reads the variable, and removes it once the descriptors are known good.
func takeBequest() (b bequest, err error) {
	inheritMu.Lock()
	defer inheritMu.Unlock()
	text, ok := os.LookupEnv(inheritVariable)
	if !ok {
		return b, fmt.Errorf("%w: there is no pool to inherit, as %s is not set: call sm.Export in the parent, and sm.Inherit only once",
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
	b, err := takeBequest()
	if err != nil {
		return nil, err
	}
	f := &Files{stem: string(b.Stem), ttl: b.TransitTTL}
	syscall.CloseOnExec(b.Meta.FD)
	syscall.CloseOnExec(b.Data.FD)
	f.meta = os.NewFile(uintptr(b.Meta.FD), f.metaPath())
	f.data = os.NewFile(uintptr(b.Data.FD), f.dataPath())
	if err := f.joinInherited(); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// joinInherited ignores the phase: the descriptors keep the segment whole even
// if the parent has left and removed its names.
func (f *Files) joinInherited() (err error) {
	dir := unnamedDir
	if f.stem != "" {
		dir = filepath.Dir(f.stem)
	}
	if f.Volume, err = sys.VolumeOf(sys.ProcPath(f.meta), dir); err != nil {
		return sys.Failed(err, "examining an inherited pool, which needs /proc")
	}
	if err := f.readIdentity(); err != nil {
		return err
	}
	if err := checkLength(f.data, f.Identity.Size); err != nil {
		return err
	}
	if err := f.mapMeta(); err != nil {
		return err
	}
	err = f.awaitShared(presenceByte, "removing ")
	f.present = err == nil
	return err
}
