package rdma_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
)

func TestWithoutCgoAProgramBuildsAndGivesTheReason(t *testing.T) {
	testenv.Long(t)
	cmd := exec.Command("go", "run", "../../cmd/mpoolctl", "demo", "--mca", "mpool", "rdma")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), "rdma: this program was built without cgo") {
		t.Fatalf("error: %v\n%s", err, out)
	}
}

func TestAProgramThatOnlyPinsLinksNoQueuePairs(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "../../mpool/all").Output()
	testenv.Must(t, err)
	if deps := string(out); !strings.Contains(deps, "internal/verbs\n") || strings.Contains(deps, "internal/verbs/qp") {
		t.Fatalf("mpool/all depends on:\n%s", deps)
	}
}
