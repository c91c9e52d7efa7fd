//go:build cgo

package rdma_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/internal/verbs/qp"
)

func TestQueuePairsConnectOrAreUnsupportedOnEachKindOfDevice(t *testing.T) {
	withFakeVerbs(t, func() {
		for device, want := range map[string]error{"ib0": nil, "grh0": nil, "efa0": errors.ErrUnsupported, "iwarp0": errors.ErrUnsupported} {
			pd := domainOf(t, open(t, "rdma.device="+device))
			link, err := qp.Connect(pd, pd)
			if err == nil {
				err = link.Close()
			}
			if !errors.Is(err, want) {
				t.Errorf("%s: got %v, want %v", device, err, want)
			}
		}
	})
}

func TestTheNICCheckSkipsWhatEFACannotDo(t *testing.T) {
	testenv.FakeVerbs(t)
	t.Setenv("MCAPOOL_GUEST", "1")
	t.Setenv("MPOOL_RDMA_DEVICE", "efa0")
	// These need no queue pairs, but pins that are real. The conformance suite takes long.
	const leftOut = "FinalizeEnds|Cycles100MiB|AFailedPin|AFailedMerge|OverlappingChunks|Conformance"
	out, err := testenv.Child(t, "nic-check", "-test.v", "-test.run=^TestGuest", "-test.skip=SoftRoCE|"+leftOut).CombinedOutput()
	if err != nil || !strings.Contains(string(out), "efa0 has no reliable connected queue pairs") {
		t.Fatalf("error: %v\n%s", err, out)
	}
}
