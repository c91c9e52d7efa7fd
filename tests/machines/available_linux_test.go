package machines

import (
	"errors"
	"os"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/internal/testenv/pages"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/hugepage"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/mpool/sm/segment"
	"github.com/mcapool/mcapool/registry"
)

// wantPassedOver checks that Describe and Open agree that the first component cannot run, and why.
func wantPassedOver(t *testing.T, settings []string, next string, phrases ...string) {
	t.Helper()
	cfg := configured(settings...)
	d := must(registry.Describe(cfg, ""))
	testenv.WantError(t, d.Components[0].Unavailable, mpool.ErrUnavailable, phrases...)
	opened := ""
	p, err := registry.Open(cfg, "", registry.WithTrace(func(component string, err error) {
		if err == nil {
			opened = component
		}
	}))
	if d.Selected != next || opened != next {
		t.Fatalf("Describe selects %q and Open %q, want %q (error: %v)", d.Selected, opened, next, err)
	}
	if next == "" {
		testenv.WantError(t, err, mpool.ErrUnavailable, phrases...)
		return
	}
	testenv.Must(t, p.Free(must(p.Alloc(64, 0))))
	testenv.Must(t, p.Finalize())
}

func TestWhatASandboxRefusesIsUnavailable(t *testing.T) {
	for name, c := range map[string]struct {
		refusal      testenv.Refusal
		settings     []string
		next, phrase string
	}{
		"locks": {
			testenv.Refusal{Call: unix.SYS_FCNTL, Argument: 1, From: unix.F_OFD_GETLK, To: unix.F_OFD_SETLKW, Errno: unix.EINVAL},
			[]string{"components", "sm,anon"}, "anon", "F_OFD_SETLK",
		},
		"memfd": {
			testenv.Refusal{Call: unix.SYS_MEMFD_CREATE, Errno: unix.ENOSYS},
			[]string{"components", "sm,anon", "sm.backing", "memfd"}, "anon", "set sm.backing to file",
		},
		"get_mempolicy": {testenv.Refusal{Call: unix.SYS_GET_MEMPOLICY, Errno: unix.EPERM}, []string{"numa_nodes", "0"}, "", "CAP_SYS_NICE"},
		"all nodes":     {testenv.Refusal{Call: unix.SYS_GET_MEMPOLICY, Errno: unix.ENOSYS}, []string{"numa_nodes", "all"}, "", "CONFIG_NUMA"},
		"mbind":         {testenv.Refusal{Call: unix.SYS_MBIND, Errno: unix.EPERM}, []string{"numa_policy", "interleave"}, "", "CAP_SYS_NICE"},
	} {
		t.Run(name, func(t *testing.T) {
			testenv.InOwnProcess(t, func() {
				testenv.Refuse(t, c.refusal)
				wantPassedOver(t, c.settings, c.next, c.phrase)
				if name == "locks" {
					_, err := segment.Create(segment.Options{Dir: tmpfsDir(t), DataSize: mib})
					testenv.WantError(t, err, mpool.ErrUnavailable, c.phrase)
				}
			})
		})
	}
}

func TestMlockIsUnavailableWhereASandboxRefusesIt(t *testing.T) {
	testenv.InOwnProcess(t, func() {
		testenv.Refuse(t, testenv.Refusal{Call: unix.SYS_MLOCK, Errno: unix.ENOSYS})
		cfg := configured("registrar", "mlock")
		if d := must(registry.Describe(cfg, "")); d.Selected != "" {
			t.Errorf("Describe selects %s", d.Selected)
		}
		_, err := registry.Open(cfg, "")
		testenv.WantError(t, err, mpool.ErrUnavailable, "registrar mlock")
	})
}

func TestSharedPoolsAreUnavailableWithoutTheirMounts(t *testing.T) {
	for covered, phrase := range map[string]string{"dev": "no /dev/shm", "proc": "mount /proc"} {
		t.Run(covered, func(t *testing.T) {
			testenv.WithPrivateMounts(t, func() {
				testenv.Must(t, unix.Mount("none", "/"+covered, "tmpfs", 0, ""))
				wantPassedOver(t, []string{"components", "sm,anon"}, "anon", phrase)
			})
		})
	}
}

func TestSharedPoolsAreUnavailableOnAReadOnlyMount(t *testing.T) {
	testenv.WithPrivateMounts(t, func() {
		testenv.Must(t, unix.Mount("none", "/dev/shm", "tmpfs", unix.MS_RDONLY, ""))
		wantPassedOver(t, []string{"components", "sm,anon"}, "anon", "read-only", "set sm.dir")
	})
}

func TestGuestHugePagesThatTheCgroupForbidsAreUnavailable(t *testing.T) {
	parent := pages.NewCgroup(t, "", "hugetlb.2MB.max=4M")
	pages.Enter(t, pages.NewCgroup(t, parent))
	limit := parent + "/hugetlb.2MB.max"
	wantPassedOver(t, []string{"components", "hugepage,anon", "size", "6M"}, "anon", "allows 2 more", limit)

	p := must(hugepage.Open(hugepage.Options{}))
	_, err := p.Alloc(3*pages.Huge, 0)
	testenv.WantError(t, err, mpool.ErrNoMemory, limit)
	testenv.Must(t, p.Finalize())

	dir := t.TempDir()
	testenv.Must(t, unix.Mount("none", dir, "hugetlbfs", 0, ""))
	defer func() { testenv.Must(t, unix.Unmount(dir, 0)) }()
	_, err = sm.Open(sm.Options{Dir: dir, Size: 4 * pages.Huge})
	testenv.WantError(t, err, mpool.ErrNoMemory, limit)

	testenv.Must(t, os.WriteFile(limit, []byte("0"), 0))
	wantPassedOver(t, []string{"components", "hugepage,anon"}, "anon", "allows 0 more", limit)

	// A container does not see the cgroups above its own.
	testenv.Must(t, unix.Mount("none", parent, "tmpfs", 0, ""))
	defer func() { testenv.Must(t, unix.Unmount(parent, 0)) }()
	_, err = hugepage.Open(hugepage.Options{})
	testenv.WantError(t, err, mpool.ErrUnavailable, "cgroups above")
}

func TestGuestOnlyTheBoundNodesHugePagesCount(t *testing.T) {
	pages.InGuest(t)
	on := func(node int) hugepage.Options {
		return hugepage.Options{Pool: base.Options{NUMA: base.NUMA{Nodes: []int{node}}}}
	}
	hog := must(hugepage.Open(on(0)))
	all := must(hog.Alloc(pages.Free(t, 0)*pages.Huge, 0))
	defer func() { testenv.Must(t, errors.Join(hog.Free(all), hog.Finalize())) }()
	wantPassedOver(t, []string{"components", "hugepage,anon", "numa_nodes", "0"}, "anon", "numa_nodes 0")

	// As under numactl --membind 0. The thread ends with the test.
	runtime.LockOSThread()
	const bind = 2
	mask := uint64(1)
	if _, _, errno := unix.Syscall(unix.SYS_SET_MEMPOLICY, bind, uintptr(unsafe.Pointer(&mask)), 64); errno != 0 {
		t.Fatal(errno)
	}
	testenv.Must(t, must(hugepage.Open(on(1))).Finalize())
}
