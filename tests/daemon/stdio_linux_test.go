package daemon

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/internal/testenv/pages"
	"github.com/mcapool/mcapool/internal/verbs"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/hugepage"
	"github.com/mcapool/mcapool/mpool/rdma"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/registry"
)

// Each of these makes a descriptor, most of them only for a moment. Those that
// drop the error make it whether or not the call succeeds.
var openers = map[string]func(dir string) error{
	"debug profile": func(dir string) error {
		_, err := anon.Open(anon.Options{Pool: base.Options{Debug: true, DebugProfile: filepath.Join(dir, "profile")}})
		return err
	},
	"a component from elsewhere": func(dir string) error {
		registry.Register(registry.Component{Name: "logged", Priority: 1000, Open: func(config.Values, base.Options) (mpool.Mpool, error) {
			if _, err := os.Create(filepath.Join(dir, "log")); err != nil {
				return nil, err
			}
			return anon.Open(anon.Options{})
		}})
		_, err := registry.Open(nil, "")
		return err
	},
	"config file": func(dir string) error {
		_, _ = config.Load(config.File(filepath.Join(dir, "pools.yaml")))
		return nil
	},
	"huge pages": func(string) error {
		_, _ = hugepage.Open(hugepage.Options{})
		return nil
	},
	"group name": func(string) error {
		_, _ = sm.Open(sm.Options{Group: "no-such-group"})
		return nil
	},
	"default name": func(dir string) error {
		_, err := sm.Open(sm.Options{Dir: dir, Size: 1 << 20})
		return err
	},
	"libibverbs": func(string) error {
		_, _ = verbs.Open("")
		return nil
	},
	"RDMA device": func(string) error {
		_, err := rdma.Open(rdma.Options{})
		return err
	},
}

func TestMain(m *testing.M) {
	open, ok := openers[testenv.Role()]
	if !ok {
		m.Run()
		return
	}
	report, err := unix.Dup(unix.Stderr)
	if err == nil {
		err = errors.Join(unix.Close(0), unix.Close(1), unix.Close(2), open(os.Args[1]))
	}
	for fd := range 3 {
		if file, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", fd)); file != os.DevNull {
			err = errors.Join(err, fmt.Errorf("descriptor %d is %q", fd, file))
		}
	}
	if err != nil {
		_, _ = unix.Write(report, []byte(err.Error()))
		os.Exit(1)
	}
}

func openAsDaemon(t *testing.T, name string) {
	t.Helper()
	if out, err := testenv.Child(t, name, t.TempDir()).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestNoFileTakesAStandardDescriptorThatWasClosed(t *testing.T) {
	for name := range openers {
		if name != "RDMA device" && (name != "libibverbs" || verbs.Load() == nil) {
			t.Run(name, func(t *testing.T) { openAsDaemon(t, name) })
		}
	}
}

func TestGuestNoDeviceTakesAStandardDescriptorThatWasClosed(t *testing.T) {
	pages.InGuest(t)
	openAsDaemon(t, "RDMA device")
}
