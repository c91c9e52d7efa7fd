package soak

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/internal/testenv/pages"
)

type faultKind int

const (
	failingCalls faultKind = iota
	fullTmpfs
	fewDescriptors
	lowMemlock
	noHugePages
	killedPeer
	stoppedPeer
	killedPlugin
	stoppedPlugin
	killedHost
	faultKinds
)

// A fault has bitten when an error or a plugin's log has one of its signs. For
// those that have none, the director sees the effect.
var faults = [faultKinds]struct {
	name   string
	strike func(*round) (lift func())
	signs  string // a regular expression
}{
	failingCalls:   {"failing calls", (*round).failCalls, "temporarily unavailable|input/output error|no locks|ENFILE"},
	fullTmpfs:      {"full tmpfs", (*round).fillTmpfs, `it has (0 bytes|\d+ KiB) left`},
	fewDescriptors: {"few descriptors", (*round).limitDescriptors, "too many open files"},
	lowMemlock:     {"low memlock limit", (*round).limitMemlock, "limit is (0|64 KiB|1 MiB)"},
	noHugePages:    {"no huge pages", (*round).takeHugePages, "nr_hugepages"},
	killedPeer:     {"killed peer", (*round).killPeer, ""},
	stoppedPeer:    {"stopped peer", (*round).stopPeer, ""},
	killedPlugin:   {"killed plugin", (*round).killPlugin, `ended \(signal: killed\)`},
	stoppedPlugin:  {"stopped plugin", (*round).stopPlugin, "did not answer"},
	killedHost:     {"killed host", (*round).killHost, ""},
}

// failCalls picks a few calls, so that the later ones of a sequence are reached.
// Those that have never failed are always among them.
func (r *round) failCalls() (lift func()) {
	var o odds
	few := pick(r.rng, 1, 3, 8)
	for i := range o {
		if r.rng.IntN(few) == 0 || r.failed[i].Load() == 0 {
			o[i] = pick(r.rng, 1, 3, 10, 30, 100) * 8 / few
		}
	}
	r.odds.Store(&o)
	return func() { r.odds.Store(nil) }
}

func (r *round) fillTmpfs() (lift func()) {
	ballast, err := os.Create(filepath.Join(r.tmpfs, "ballast"))
	testenv.Must(r.t, err)
	testenv.Must(r.t, os.Remove(ballast.Name()))
	var size int64
	for step := int64(4 * mib); step >= int64(os.Getpagesize()); {
		switch err := unix.Fallocate(int(ballast.Fd()), 0, size, step); {
		case err == nil:
			size += step
		case errors.Is(err, unix.ENOSPC):
			step /= 2
		case !errors.Is(err, unix.EINTR):
			r.t.Fatal(err)
		}
	}
	testenv.Must(r.t, ballast.Truncate(max(size-pick[int64](r.rng, 0, 0, 8*kib, 200*kib, mib), 0)))
	return func() { testenv.Must(r.t, ballast.Close()) }
}

func (r *round) limitDescriptors() (lift func()) {
	return r.limit(unix.RLIMIT_NOFILE, uint64(r.rng.IntN(pick(r.rng, 12, 32))))
}

func (r *round) limitMemlock() (lift func()) {
	return r.limit(unix.RLIMIT_MEMLOCK, pick[uint64](r.rng, 0, 64*kib, mib))
}

// limit lowers a soft limit of the workers, which plugins inherit as they start.
func (r *round) limit(resource int, to uint64) (lift func()) {
	var usual unix.Rlimit
	testenv.Must(r.t, unix.Getrlimit(resource, &usual))
	set := func(pids []int, limit unix.Rlimit) {
		for _, pid := range pids {
			if err := unix.Prlimit(pid, resource, &limit, nil); !errors.Is(err, unix.ESRCH) {
				testenv.Must(r.t, err)
			}
		}
	}
	set(r.workers(), unix.Rlimit{Cur: to, Max: usual.Max})
	return func() {
		set(r.workers(), usual)
		set(childrenOf(r.workers()...), usual)
	}
}

func (r *round) takeHugePages() (lift func()) {
	var taken [][]byte
	for range pages.Free(r.t, 0, 1) - r.rng.IntN(3) {
		if page, err := unix.Mmap(-1, 0, pages.Huge, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_HUGETLB|unix.MAP_POPULATE); err == nil {
			taken = append(taken, page)
		}
	}
	return func() {
		for _, page := range taken {
			testenv.Must(r.t, unix.Munmap(page))
		}
	}
}

func (r *round) killPeer() (lift func()) {
	return r.killVictim(killedPeer, func(pid int) bool {
		maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
		return regexp.MustCompile(regexp.QuoteMeta(r.tmpfs) + "|memfd:mcapool|SYSV").Match(maps)
	})
}

func (r *round) killHost() (lift func()) {
	return r.killVictim(killedHost, func(pid int) bool { return len(childrenOf(pid)) > 0 })
}

// killVictim counts a bite if the victim had something to lose, and starts another.
func (r *round) killVictim(kind faultKind, engaged func(pid int) bool) (lift func()) {
	i := r.rng.IntN(len(r.victims))
	if engaged(r.victims[i].pid()) {
		r.board.bites[kind].Add(1)
	}
	r.victims[i].kill(r.t)
	r.victims[i] = r.startVictim()
	return func() {}
}

// stopPeer leaves a victim stopped until the survivor has shown that it gets on.
func (r *round) stopPeer() (lift func()) {
	victim := pick(r.rng, r.victims...).cmd.Process
	_ = victim.Signal(unix.SIGSTOP) // if it has failed, its end says why
	enough := r.board.survivorCalls.Load() + 10
	return func() {
		testenv.Must(r.t, eventually(hangLimit, func() error {
			if r.survivor.check(r.t); r.board.survivorCalls.Load() < enough {
				return errors.New("the survivor makes no progress while a peer is stopped")
			}
			return nil
		}))
		if victim.Signal(unix.SIGCONT) == nil {
			r.board.bites[stoppedPeer].Add(1)
		}
	}
}

func (r *round) killPlugin() (lift func()) {
	r.signalPlugin(unix.SIGKILL)()
	return func() {}
}

// stopPlugin sometimes outlasts plugin.timeout.
func (r *round) stopPlugin() (lift func()) {
	resume := r.signalPlugin(unix.SIGSTOP)
	until := time.Now().Add(pick(r.rng, 0, 0, 0, 600*time.Millisecond))
	return func() {
		time.Sleep(time.Until(until))
		resume()
	}
}

func (r *round) signalPlugin(signal unix.Signal) (resume func()) {
	pids := childrenOf(r.workers()...)
	if len(pids) == 0 {
		return func() {}
	}
	pid := pick(r.rng, pids...)
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return func() {}
	}
	// The id may be another process's by now, or the child may not have run exec.
	if path, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid)); filepath.Dir(path) == r.plugins {
		_ = unix.PidfdSendSignal(fd, signal, nil, 0) // it may end at any time
	}
	return func() {
		_ = unix.PidfdSendSignal(fd, unix.SIGCONT, nil, 0) // likewise
		testenv.Must(r.t, unix.Close(fd))
	}
}
