package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/cmd/mpoolctl/internal/machine"
	"github.com/mcapool/mcapool/internal/testenv/pages"
)

func TestInfoGivesEachShortageItsRemedy(t *testing.T) {
	mpoolctl(t, "info", "--mca", "mpool_sm_size", "1T", "--mca", "mpool_hugepage_size", "1T").exits(0).says(
		`^sm_dir +\S+: .* free\n +! a new segment of 1 TiB .*\n +remedy: .*--shm-size`,
		`! .*huge pages.*\n +remedy: .*(nr_hugepages|CONFIG_HUGETLBFS)`,
	)
	in(t, filepath.Join(t.TempDir(), "absent"), "info").exits(0).says(`! .*absent: no such file.*\n +remedy: set sm.dir`)
	mpoolctl(t, "info", "--mca", "mpool_numa_nodes", "1023").exits(0).says(`! numa_nodes names 1023`)
}

func TestInfoReportsTheMemlockLimitItRunsUnder(t *testing.T) {
	r := mpoolctl(t, "info", "--json")
	sh := exec.Command("sh", slices.Concat([]string{"-c", `ulimit -l 32 && exec "$@"`, "sh"}, r.Args)...)
	r.Path, r.Args = sh.Path, sh.Args
	m := decoded[infoJSON](t, r.exits(0)).Machine
	short := slices.ContainsFunc(m.Shortages, func(s machine.Shortage) bool { return s.Resource == machine.Memlock })
	if m.Memlock.LimitBytes == nil || *m.Memlock.LimitBytes != 32<<10 || short == m.Memlock.Exempt {
		t.Errorf("got %s", &r.stdout)
	}
}

func TestInfoKeepsItsJSONFields(t *testing.T) {
	r := mpoolctl(t, "info", "--json", "--mca", "mpool_sm_size", "1T").exits(0)
	for field := range strings.FieldsSeq(`pool named_pools machine cgroup high_bytes swap_limit_bytes room_bytes usable_bytes
		sm_dir path free_bytes memlock limit_bytes exempt huge_pages
		transparent_huge_pages numa_nodes rdma_devices shortages resource problem remedy components priority available passed_over parameters`) {
		r.says(`"` + field + `": [^\n]`)
	}
	r.says(`"selected": "anon"`, fmt.Sprintf(`"page_bytes": %d,`, os.Getpagesize()),
		`"name": "sm.size",\s+"type": "size",\s+"value": "1T",\s+"origin": "Set mpool_sm_size",\s+"help"`)
}

func TestVersionNamesTheBuild(t *testing.T) {
	mpoolctl(t, "--version").exits(0).says(`^mpoolctl version \S+ \(go.*, linux/\w+\)$`)
}

func TestGuestInfoShowsDevicesNodesAndHugePages(t *testing.T) {
	if os.Getenv("MCAPOOL_GUEST") != "1" {
		t.Skip("needs RDMA devices and two nodes: `make guest` runs it")
	}
	r := mpoolctl(t, "info").exits(0).says(`rxe0 port 1: active, Ethernet`, `! down0 has no active port`,
		`^numa_nodes +0: .* free of [1-9].*\n +1: `, `2 MiB: \d+ free of [1-9]`, `CAP_IPC_LOCK exempts`)
	if strings.Contains(r.stdout.String(), "! rxe0") {
		t.Errorf("a sound device is reported:\n%s", &r.stdout)
	}
}

func TestGuestInfoShowsTheCgroupsLimits(t *testing.T) {
	group := pages.NewCgroup(t, "", "memory.max=200M", "memory.high=160M", "memory.swap.max=0")
	r := mpoolctl(t, "info", "--mca", "mpool_sm_size", "400M", "--mca", "mpool_anon_size", "25%")
	pages.StartIn(t, r.Cmd, group)
	r.exits(0).says(`^cgroup +` + group + `\n +memory: 200 MiB, with room for 1\d\d\S* MiB\n +throttled above: 160 MiB\n +swap: 0 B\n` +
		` +a size of 100%: 160 MiB\n +! a new segment of 400 MiB .*memory.max\n +remedy: .*--memory`)
}
