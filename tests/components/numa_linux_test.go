package components

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/numa"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	_ "github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/registry"
)

func openPlaced(t *testing.T, policy, nodes string) (mpool.Mpool, error) {
	t.Helper()
	if _, err := numa.Allowed(); err != nil {
		testenv.Missing(t, "%v", err)
	}
	sources := []config.Source{config.Set("mpool", "anon"), config.Set("mpool_numa_nodes", nodes)}
	if policy != "" {
		sources = append(sources, config.Set("mpool_numa_policy", policy))
	}
	cfg, err := config.Load(sources...)
	if err != nil {
		t.Fatal(err)
	}
	return registry.Open(cfg, "")
}

func TestTheConfiguredPolicyReachesTheKernel(t *testing.T) {
	for policy, want := range map[string]string{"": " bind:", "Prefer": " prefer", "interleave": " interleave:"} {
		p, err := openPlaced(t, policy, "ALL")
		if err != nil {
			t.Fatal(err)
		}
		b, err := p.Alloc(64, 0)
		if err != nil {
			t.Fatal(err)
		}
		if maps, err := os.ReadFile("/proc/self/numa_maps"); !strings.Contains(string(maps), want) {
			t.Errorf("numa_maps lacks %q (error: %v)", want, err)
		}
		if err := errors.Join(p.Free(b), p.Finalize()); err != nil {
			t.Error(err)
		}
	}
}

func TestAPlacementThatCannotBeGivenIsRefused(t *testing.T) {
	for _, c := range []struct{ policy, nodes, want string }{
		{"bind", "", "numa_nodes is empty"},
		{"interleave", "1023", "node 1023"},
		{"", "1-0", `"1-0"`},
		{"", "0,device", `"device"`},
		{"", "device", "set registrar"},
		{"spread", "0", "spread"},
	} {
		if _, err := openPlaced(t, c.policy, c.nodes); !errors.Is(err, mpool.ErrInvalid) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q on %q: %v, want ErrInvalid with %q", c.policy, c.nodes, err, c.want)
		}
	}
}
