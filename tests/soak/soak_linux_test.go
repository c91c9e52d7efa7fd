package soak

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/internal/testenv/pages"
)

var (
	total = flag.Duration("soak", 0, "the time for all scenarios, the guest's included; 0 for a few seconds")
	seed  = flag.Uint64("seed", 0, "the seed of all random choices; 0 for a new one")
)

const (
	kib = 1 << 10
	mib = 1 << 20

	// hangLimit is how long anything may take before it counts as hung.
	hangLimit = time.Minute
	// longRun is the share of a scenario in which each of its faults must bite.
	longRun = 10 * time.Second
	// overtime is the most rounds that a scenario may add to bring that about.
	overtime = 10

	directorRole = "director"
	workerRole   = "worker"
	rootVariable = "SOAK_ROOT"
)

func TestMain(m *testing.M) {
	if testenv.Role() == workerRole {
		work()
		return
	}
	m.Run()
}

func TestSoak(t *testing.T) {
	isolated(t, func(root string) { soak(t, root, hostScenarios) })
}

func TestGuestSoak(t *testing.T) {
	pages.InGuest(t)
	isolated(t, func(root string) { soak(t, root, guestScenarios) })
}

func TestEachCallIsDueToFailInSomeScenario(t *testing.T) {
	for _, c := range calls {
		if !slices.ContainsFunc(slices.Concat(hostScenarios, guestScenarios), func(s scenario) bool { return s.Name == c.due }) {
			t.Errorf("%s is due in %q", c.name, c.due)
		}
	}
}

func soak(t *testing.T, root string, scenarios []scenario) {
	share := (*total - *total/mixedParts) / time.Duration(len(hostScenarios)+len(guestScenarios))
	switch {
	case share > 0:
	case testing.Short():
		share = 150 * time.Millisecond
	default:
		share = 500 * time.Millisecond
	}
	if *seed == 0 {
		*seed = rand.Uint64()
	}
	t.Logf("-seed %d, and %v for each scenario", *seed, share.Round(time.Millisecond))
	d := newDirector(t, root)
	for i, s := range scenarios {
		t.Run(s.Name, func(t *testing.T) {
			d.play(t, s, rand.New(rand.NewPCG(*seed, uint64(i))), share)
		})
	}
	var counts []string
	for i, c := range calls {
		counts = append(counts, fmt.Sprint(c.name, " ", d.failed[i].Load()))
	}
	t.Logf("system calls made to fail: %s", strings.Join(counts, ", "))
}

func inGuest() bool { return os.Getenv("MCAPOOL_GUEST") == "1" }

// isolated runs body as the director, in a process that starts t's test afresh.
// Root is an empty directory.
func isolated(t *testing.T, body func(root string)) {
	if testenv.Role() == directorRole {
		body(os.Getenv(rootVariable))
		return
	}
	testenv.Namespaces(t)
	// The path of t.TempDir is too long for a plugin's socket.
	root, err := os.MkdirTemp("", "soak")
	testenv.Must(t, err)
	defer func() { testenv.Must(t, os.RemoveAll(root)) }()
	_, subtests, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	cmd := testenv.Child(t, directorRole, "-test.run=^"+t.Name()+"$/"+subtests, fmt.Sprint("-test.v=", testing.Verbose()),
		fmt.Sprint("-test.short=", testing.Short()), fmt.Sprint("-soak=", *total), fmt.Sprint("-seed=", *seed))
	cmd.Env = append(cmd.Env, rootVariable+"="+root)
	cmd.SysProcAttr.Unshareflags = unix.CLONE_NEWNS | unix.CLONE_NEWIPC
	// If the shell that started the test ends, a stopped victim would bring SIGHUP on its whole group.
	cmd.SysProcAttr.Setsid = true
	cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
	// The bounding set is a thread's, so this one must end with the test.
	runtime.LockOSThread()
	testenv.Must(t, unix.Prctl(unix.PR_CAPBSET_DROP, unix.CAP_IPC_LOCK, 0, 0, 0))
	testenv.Must(t, cmd.Run())
}

// eventually returns nil once try does, or its last error after limit.
func eventually(limit time.Duration, try func() error) error {
	for deadline := time.Now().Add(limit); ; time.Sleep(5 * time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

func pick[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }

// upTo returns a number from 1 to most, in which each magnitude is as likely.
func upTo(rng *rand.Rand, most int) int {
	limit := 1
	for doublings := 0; 1<<doublings < 2*most; doublings++ {
		if rng.IntN(doublings+1) == 0 {
			limit = min(1<<doublings, most)
		}
	}
	return limit - rng.IntN((limit+1)/2)
}
