package plugins

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/plugin"
)

// A plugin that is the test binary notes each start in its path + startsSuffix,
// and obeys the fault that is written in its path + faultSuffix at that moment.
const startsSuffix, faultSuffix = ".starts", ".fault"

func TestMain(m *testing.M) {
	if name, ok := strings.CutPrefix(filepath.Base(os.Args[0]), "mpool-plugin-"); ok {
		log.SetFlags(0)
		if err := runPlugin(name); err != nil {
			log.Fatal(err)
		}
		return
	}
	if testenv.Role() == "host" {
		log.Fatal(runHost(os.Args[1]))
	}
	if testenv.Role() == "daemon" {
		runDaemon(os.Args[1])
	}
	// The race detector would make each plugin sleep for a second as it exits.
	if err := os.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE")); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func runHost(path string) error {
	p, err := plugin.Open(plugin.Options{Path: path, Timeout: time.Minute})
	if err == nil {
		_, err = p.Alloc(100, 0)
	}
	if err == nil {
		fmt.Println("ready")
		time.Sleep(time.Minute)
	}
	return err
}

func fault() string {
	text, _ := os.ReadFile(os.Args[0] + faultSuffix)
	return string(text)
}

func runPlugin(name string) error {
	starts, err := os.OpenFile(os.Args[0]+startsSuffix, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	fmt.Fprintln(starts, os.Getpid())
	switch fault() {
	case "exit":
		return errors.New("the licence has expired")
	case "banner":
		fmt.Print(os.Getenv(bannerVariable))
	case "misnamed":
		name = "other"
	case "daemon":
		closeStdio(0, 2) // the handshake needs 1
	}
	return plugin.Serve(plugin.Plugin{
		Name: name, Help: "a plugin under test", Priority: 200 + len(name),
		Params: []config.Param{{Name: name + ".pin", Type: config.Bool}, {Name: name + ".quota", Type: config.Size, Default: "0"}},
		Available: func(config.Values) error {
			if fault() == "unavailable" {
				return errors.New("no such device")
			}
			return nil
		},
		Open: func(v config.Values) (plugin.Provider, error) {
			fmt.Fprintln(os.Stderr, "opened \x1b[2J pool", v.Pool())
			if fault() == "daemon" {
				if err := checkStdio(0, 2); err != nil {
					return nil, err
				}
				closeStdio(0, 1, 2)
			}
			p := &provider{quota: v.Size(name + ".quota")}
			if v.Bool(name + ".pin") {
				return &pinner{provider: p}, nil
			}
			return p, nil
		},
	})
}

type provider struct {
	quota int
	mu    sync.Mutex
	last  *os.File
}

func (p *provider) Map(size int) (r plugin.Region, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.quota > 0 && size > p.quota {
		return r, fmt.Errorf("%w: over the quota", mpool.ErrNoMemory)
	}
	flags := unix.MFD_CLOEXEC | unix.MFD_ALLOW_SEALING
	switch fault() {
	case "ENOSPC", "EDQUOT", "ENOMEM", "EFBIG":
		if errno := map[string]error{"ENOSPC": unix.ENOSPC, "EDQUOT": unix.EDQUOT, "ENOMEM": unix.ENOMEM, "EFBIG": unix.EFBIG}[fault()]; size > 256<<10 {
			return r, os.NewSyscallError("ftruncate", errno)
		}
	case "hang":
		log.Print("waiting for the device")
		time.Sleep(time.Hour)
	case "panic":
		panic("the device is on fire")
	case "closed":
		return r, fmt.Errorf("the device: %w", mpool.ErrClosed)
	case "nothing":
		return r, nil
	case "pipe":
		r.File, _, err = os.Pipe()
		return r, err
	case "read-only":
		r.File, err = os.Open(os.Args[0])
		return r, err
	case "shared-file":
		if r.File, err = os.Create(os.Args[0] + ".data"); err != nil {
			return r, err
		}
		return r, errors.Join(r.File.Chmod(0o666), r.File.Truncate(int64(size)))
	case "again":
		r.File, err = os.OpenFile(fmt.Sprint("/proc/self/fd/", p.last.Fd()), os.O_RDWR, 0)
		return r, err
	case "short":
		size--
	case "unaligned":
		r.Offset, size = 1, size+1
	case "chatty":
		if _, err := unix.Write(1, []byte(strings.Repeat("x", mib)+"\nthe last word\n")); err != nil {
			return r, err
		}
	case "same-memfd":
		// The seal makes the host's mmap fail, should it go so far as to back the region.
		if r.Offset, err = p.last.Seek(0, io.SeekEnd); err == nil {
			_, err = unix.FcntlInt(p.last.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_FUTURE_WRITE)
		}
		if err != nil {
			return r, err
		}
		r.File, err = os.OpenFile(fmt.Sprint("/proc/self/fd/", p.last.Fd()), os.O_RDWR, 0)
		return r, errors.Join(err, p.last.Truncate(r.Offset+int64(size)))
	case "unsealable":
		flags = unix.MFD_CLOEXEC
	}
	fd, err := unix.MemfdCreate("under-test", flags)
	if err != nil {
		return r, err
	}
	r.File = os.NewFile(uintptr(fd), "memfd")
	if fault() == "shrink" {
		log.Print("shrinking: ", p.last.Truncate(0))
	}
	if fault() == "daemon" {
		if err := checkStdio(0, 1, 2); err != nil {
			return r, err
		}
	}
	p.last = r.File
	return r, r.File.Truncate(int64(size))
}

func (*provider) Unmap(r plugin.Region) error { return r.File.Close() }

// pinner's remote key is its process id, so that a test can tell whose pin it sees.
type pinner struct{ *provider }

func (*pinner) Pin(mem []byte, _ mpool.Access) (base.Pinned, error) {
	if fault() == "few-pins" && len(mem) > 256<<10 {
		return base.Pinned{}, unix.ENOMEM
	}
	return base.Pinned{LKey: 1, RKey: uint32(os.Getpid())}, nil
}

func (*pinner) Unpin(base.Pinned) error {
	log.Print("unpinned")
	return nil
}
