package cgroup

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"
)

const mib = 1 << 20

type tree map[string]any

// in returns a system that has the files of all the trees.
func in(t *testing.T, trees ...tree) *system {
	t.Helper()
	s, all := &system{root: t.TempDir()}, tree{}
	for _, files := range trees {
		maps.Copy(all, files)
	}
	s.write(t, all)
	return s
}

func (s *system) write(t *testing.T, files tree) {
	t.Helper()
	for name, text := range files {
		file := filepath.Join(s.root, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, fmt.Appendln(nil, text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// Each has a limit of 128 MiB, of which 5 are headroom and 100 in use.
var (
	v2 = tree{
		"proc/self/cgroup":    "0::/pod/app",
		"proc/self/mountinfo": "1 0 0:1 / / rw - ext4 /dev/vda rw\n2 1 0:2 / /cg rw shared:4 - cgroup2 cgroup2 rw",
		"cg/pod/memory.max":   "max", "cg/pod/memory.current": 110 * mib, "cg/pod/memory.stat": "anon 1",
		"cg/pod/app/memory.max": 128 * mib, "cg/pod/app/memory.current": 100 * mib, "cg/pod/app/memory.stat": "anon 1",
	}
	v1 = tree{
		"proc/self/cgroup":               "5:cpu:/\n4:memory:/docker/a b\n0::/",
		"proc/self/mountinfo":            "2 1 0:2 / /u rw - cgroup2 cgroup2 rw\n3 1 0:3 / /cpu rw - cgroup cgroup rw,cpu\n" + `4 1 0:4 /docker/a\040b /cg rw - cgroup cgroup rw,memory`,
		"cg/memory.limit_in_bytes":       128 * mib,
		"cg/memory.usage_in_bytes":       100 * mib,
		"cg/memory.stat":                 "rss 1",
		"u/memory.max":                   mib,
		"cpu/memory.limit_in_bytes":      mib,
		"cg/memory.memsw.usage_in_bytes": 110 * mib,
	}
	swap = tree{"proc/meminfo": "SwapTotal:   999999 kB\nSwapFree:    65536 kB"}
)

func TestRoomCountsWhatTheKernelCanReclaim(t *testing.T) {
	stat := func(text string, args ...any) tree { return tree{"cg/pod/app/memory.stat": fmt.Sprintf(text, args...)} }
	for name, c := range map[string]struct {
		trees []tree
		pages Pages
		want  int64
	}{
		"no cgroup":             {nil, Swappable, Unlimited},
		"no limit":              {[]tree{v2, {"cg/pod/app/memory.max": "max"}}, Swappable, Unlimited},
		"outside the namespace": {[]tree{v2, {"proc/self/cgroup": "0::/../pod/app"}}, Swappable, Unlimited},
		"its own limit":         {[]tree{v2}, Swappable, 23 * mib},
		"an ancestor's":         {[]tree{v2, {"cg/pod/memory.max": 128 * mib}}, Swappable, 13 * mib},
		"over the limit":        {[]tree{v2, {"cg/pod/app/memory.current": 130 * mib}}, Swappable, 0},
		"page cache":            {[]tree{v2, stat("inactive_file %d\nactive_file %d\nslab_reclaimable %d", mib, 2*mib, 4*mib)}, Swappable, 30 * mib},
		"tmpfs is no cache":     {[]tree{v2, stat("file %d\nshmem %[1]d\ninactive_anon %[1]d", 50*mib)}, Swappable, 23 * mib},
		"swap":                  {[]tree{v2, swap}, Swappable, 87 * mib},
		"swap is forbidden":     {[]tree{v2, swap, {"cg/pod/app/memory.swap.max": 0}}, Swappable, 23 * mib},
		"swappiness 0":          {[]tree{v2, swap, {"proc/sys/vm/swappiness": 0}}, Swappable, 23 * mib},
		"an ancestor's swap":    {[]tree{v2, swap, {"cg/pod/memory.swap.max": 10 * mib, "cg/pod/memory.swap.current": 3 * mib}}, Swappable, 30 * mib},
		"only a sibling may swap": {[]tree{v2, swap, stat("active_anon %d", 100*mib), {
			"cg/pod/app/memory.max": "max", "cg/pod/app/memory.swap.max": 0,
			"cg/pod/memory.max": 128 * mib, "cg/pod/memory.stat": fmt.Sprint("active_anon ", 110*mib),
		}}, Swappable, 23 * mib},
		"pins do not swap":     {[]tree{v2, swap, stat("active_anon %d", 10*mib)}, Pinned, 33 * mib},
		"v1":                   {[]tree{v1}, Swappable, 23 * mib},
		"v1 without a limit":   {[]tree{v1, {"cg/memory.limit_in_bytes": "9223372036854771712"}}, Swappable, Unlimited},
		"v1 page cache":        {[]tree{v1, {"cg/memory.stat": "inactive_file 4096\ntotal_inactive_file 7340032"}}, Swappable, 30 * mib},
		"v1 swap":              {[]tree{v1, swap, {"cg/memory.memsw.limit_in_bytes": 148 * mib}}, Swappable, 33 * mib},
		"v1 swap is forbidden": {[]tree{v1, swap, {"cg/memory.memsw.limit_in_bytes": 128 * mib, "cg/memory.memsw.usage_in_bytes": 100 * mib}}, Swappable, 23 * mib},
	} {
		if got := in(t, c.trees...).tightest(1<<40, c.pages); got.Room != c.want {
			t.Errorf("%s: got %+v, want room for %d", name, got, c.want)
		}
	}
}

func TestLimitsAreTheLeastOfTheAncestors(t *testing.T) {
	s := in(t, v2, tree{"cg/pod/memory.high": 96 * mib, "cg/pod/memory.max": 256 * mib, "cg/pod/memory.swap.max": 0})
	if got, want := s.limits(), (Limits{s.root + "/cg/pod/app", 128 * mib, 96 * mib, 0}); got != want || s.usable() != 96*mib {
		t.Errorf("got %+v and %d usable, want %+v", got, s.usable(), want)
	}
	s.write(t, tree{"proc/self/cgroup": "0::/"})
	if got := s.usable(); got != totalRAM() || got < 128*mib {
		t.Errorf("after a move to the root, %d bytes are usable", got)
	}
}

func TestSmallCommitsSeldomReadTheLimitsAndNeverPassThem(t *testing.T) {
	const size = 4 << 10
	s := in(t, v2)
	used, readings := int64(100*mib), 0
	for {
		if !s.swappable.take(size) {
			readings++
			s.write(t, tree{"cg/pod/app/memory.current": used})
			if s.admit(size, Swappable, nil) != nil {
				break
			}
		}
		used += size
	}
	if commits := int(used-100*mib) / size; used != 123*mib || readings > commits/20 {
		t.Errorf("%d commits took %d readings, and ended at %d bytes", commits, readings, used)
	}
	if limit := s.admit(64*mib, Swappable, func() int { return 0 }); limit != nil {
		t.Errorf("a range that has its pages: %v", limit)
	}
}

func TestOldCreditDoesNotHideThatTheRoomHasGone(t *testing.T) {
	s := in(t, v2, tree{"cg/pod/app/memory.current": 123 * mib})
	s.swappable = credit{bytes: maxCredit, granted: time.Now().Add(-2 * creditLife)}
	if s.admit(mib, Swappable, nil) == nil {
		t.Error("a full cgroup admitted 1 MiB")
	}
}

func TestAPinDoesNotUseCreditThatSwapGave(t *testing.T) {
	s := in(t, v2, swap, tree{"cg/pod/app/memory.current": 123 * mib})
	if limit := s.admit(mib, Swappable, nil); limit != nil {
		t.Fatal(limit)
	}
	if s.admit(staleCredit, Pinned, nil) == nil {
		t.Error("a full cgroup admitted a pin")
	}
}

func TestTheTightestHugePageLimitCounts(t *testing.T) {
	version1 := tree{
		"proc/self/cgroup": "3:hugetlb:/a\n0::/", "proc/self/mountinfo": "4 1 0:4 / /huge rw - cgroup cgroup rw,hugetlb",
		"huge/a/hugetlb.2MB.limit_in_bytes": 8 * mib, "huge/a/hugetlb.2MB.usage_in_bytes": 2 * mib,
	}
	for file, s := range map[string]*system{
		"huge/a/hugetlb.2MB.limit_in_bytes": in(t, version1),
		"cg/pod/hugetlb.2MB.rsvd.max":       in(t, v2, tree{"cg/pod/app/hugetlb.2MB.max": 8 * mib, "cg/pod/hugetlb.2MB.rsvd.max": 6 * mib}),
	} {
		if room, got := s.hugeRoom(2 * mib); room != 6*mib || got != filepath.Join(s.root, file) {
			t.Errorf("%d bytes by %s, want 6 MiB by %s", room, got, file)
		}
		if room, _ := s.hugeRoom(1 << 30); room != Unlimited {
			t.Errorf("pages of another size have a limit of %d", room)
		}
	}
}
