package models

import (
	"flag"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
)

var large = flag.Bool("large", false, "also check the cases that take minutes and gigabytes")

// A model's cases are each the peers' scripts, and then other settings.
type model struct {
	path         string
	small, large []string
	faults       []fault
}

// A fault is a seeded mistake, a case that shows it, and the rule that it breaks there.
type fault struct{ name, settings, rule string }

// spins stands for the rule that no peer goes round a loop until another one moves.
const spins = "acceptance cycle"

var models = []model{
	{
		path: "internal/mq/testdata/queue.pml",
		small: []string{
			"as|as,r,r Depth=1 Deaths=1",
			"as|,r,r Depth=1 Deaths=2",
			"|asasas,rr Depth=2 Deaths=1",
			"as|,rn,r Depth=1 Deaths=2",
			"ahk|,rnfr,rn Depth=1",
			"as|,rnfrn Depth=1 Deaths=2 MaxDeliveries=2",
			"as|das,r Depth=1 Deaths=2",
			"ahk|s,r Depth=2 Deaths=2",
			"|ahs,rn Depth=1 Deaths=2",
			"ahks|,r,r Depth=2 Deaths=1",
			"as|d,rn Depth=1 Deaths=2 MaxDeliveries=1",
			"ahks|d,rn Depth=2 Deaths=1 MaxDeliveries=1",
		},
		large: []string{
			"as|as,r,r Depth=1 Deaths=2",
			"as|das,rn,r Depth=1 Deaths=1",
			"as|,rnfr,rn Depth=1 Deaths=2 MaxDeliveries=2",
			"ahk|s,r,r Depth=2 Deaths=1",
			"ahks|,rn,rn Depth=2 Deaths=2",
			"ahks|d,r,r Depth=2 MaxDeliveries=1",
		},
		faults: []fault{
			{"SettleTellsNobody", "as|,r,r Depth=1 Deaths=1", "NothingLost"},
			{"SendKeepsTheVersion", "as|as,r,r Depth=1 Deaths=1", "InOrder"},
			{"OldestWaitsForTheTaker", "as|,r,r Depth=1", spins},
			{"BlockQueuedBeforeTheCell", "|as Depth=1 Deaths=1", "NothingLeaked"},
			{"TailRepairIgnoresTheHead", "|asas,r Depth=1 Deaths=1", "InOrder"},
			{"ChangeTellsNobody", "ahks|,r,r Depth=2 Deaths=1", "NotFreedUnderAHolder"},
			{"UnheldReadsCountsFirst", "ahk|s,r Depth=2", "NotFreedUnderAHolder"},
		},
	},
	{
		path: "internal/names/testdata/names.pml",
		small: []string{
			"p|pp,g",
			"p|p,g Deaths=1",
			"p|d,g Deaths=2",
			"p|d,d Deaths=2",
			"|p,p NoBuffers=1 Deaths=1",
			"pP|dp,DP NoBuffers=1 Deaths=1",
			"p|d,p,g NoBuffers=1",
			"|l,l NoBuffers=1",
			"|e,e NoBuffers=1 Deaths=1",
			"|l,p",
			"|l,p NoBuffers=1 Deaths=1",
		},
		large: []string{
			"|l,l Deaths=1",
			"|l,pd NoBuffers=1 Deaths=1",
			"|e,e NoBuffers=1 Deaths=2",
			"p|p,p Deaths=1",
			"p|pp,g Deaths=2",
			"p|d,g,g Deaths=1",
			"p|d,p,g NoBuffers=1 Deaths=1",
			"pP|d,D,p NoBuffers=1 Deaths=1",
		},
		faults: []fault{
			{"GetSkipsValid", "p|pp,g", "Linearizable"},
			{"HeaderAfterValid", "p|dp,g,g", "OwnHeader"},
			{"ImportKeepsTheVersion", "p|d,g", "NotFreedUnderAHolder"},
			{"ReleaseBeforeUnlink", "p|d,g", "NothingLeaked"},
			{"RecoveryFreesLinked", "|p Deaths=1", "NeverDamaged"},
			{"LinkWithoutCAS", "|e,e NoBuffers=1", "OneLoader"},
			{"WaiterTrustsRecovery", "|e,e NoBuffers=1 Deaths=1", spins},
		},
	},
	{
		path:  "internal/mq/testdata/wake.pml",
		small: []string{"|ss,r,r", "|w,ss,r,r"},
		large: []string{"|s,ss,rr,r", "|sss,r,r,r"},
		faults: []fault{
			{"SleeperSkipsTheLastLook", "|s,r", "NoLostWakeUp"},
			{"WakeUpIsNotPassedOn", "|ss,r,r", "NoLostWakeUp"},
			{"WakesOneAfterClearing", "|w,ss,r,r", "NoLostWakeUp"},
		},
	},
}

func TestModels(t *testing.T) {
	testenv.Long(t)
	for _, m := range models {
		t.Run(filepath.Base(m.path), func(t *testing.T) {
			v, cases := compile(t, m.path), m.small
			if *large {
				cases = slices.Concat(cases, m.large)
			}
			for _, settings := range cases {
				t.Run("Keeps its rules/"+settings, func(t *testing.T) { v.wantSound(t, settings) })
			}
			for _, f := range m.faults {
				t.Run("Finds/"+f.name, func(t *testing.T) { v.wantBroken(t, f) })
			}
		})
	}
}

// A verifier is the directory of a compiled model.
type verifier string

func compile(t *testing.T, path string) verifier {
	spin, gcc := testenv.Program(t, "spin", "spin"), testenv.Program(t, "gcc", "gcc")
	v := verifier(t.TempDir())
	v.run(t, nil, spin, "-a", filepath.Join(testenv.Checkout(t), path))
	// Partial order reduction does not suit the rendezvous in step(), and optimising takes longer than it saves.
	v.run(t, nil, gcc, "-O0", "-w", "-DNOREDUCE", "-DNOFAIR", "-DMEMLIM=4096", "-o", "pan", "pan.c")
	return v
}

func (v verifier) run(t *testing.T, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = string(v), env
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func (v verifier) pan(t *testing.T, settings string, args ...string) string {
	t.Helper()
	return v.run(t, strings.Fields("Scripts="+settings), filepath.Join(string(v), "pan"), args...)
}

// search looks for cycles too, and counts it as an error if it has to cut a run short.
func (v verifier) search(t *testing.T, settings string) string {
	t.Helper()
	table := "-w20"
	if *large {
		table = "-w24"
	}
	return v.pan(t, settings, "-a", "-b", "-n", "-m20000", table)
}

var (
	trail      = regexp.MustCompile(`pan: wrote (\S+)`)
	complete   = regexp.MustCompile(`(?s)Full statespace search for:.*, errors: 0\n\s*(\S+) states, stored`)
	incomplete = regexp.MustCompile(`Search not completed|max search depth too small|out of memory|reached -DMEMLIM`)
)

func (v verifier) wantSound(t *testing.T, settings string) {
	out := v.search(t, settings)
	if file := trail.FindStringSubmatch(out); file != nil {
		t.Fatalf("%s\n%s", out, v.pan(t, settings, "-r", file[1]))
	}
	states := complete.FindStringSubmatch(out)
	if states == nil || incomplete.MatchString(out) {
		t.Fatalf("the search was not complete:\n%s", out)
	}
	t.Logf("%s states", states[1])
}

func (v verifier) wantBroken(t *testing.T, f fault) {
	out := v.search(t, f.settings+" "+f.name+"=1")
	if first, _, _ := strings.Cut(out, "\n"); !strings.HasPrefix(first, "pan:1: ") || !strings.Contains(first, f.rule) {
		t.Fatalf("want a failure of %s:\n%s", f.rule, out)
	}
}
