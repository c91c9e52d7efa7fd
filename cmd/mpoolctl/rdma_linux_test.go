//go:build cgo

package main

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
)

func TestGuestDemoMovesAFileByRDMAWrite(t *testing.T) {
	if os.Getenv("MCAPOOL_GUEST") != "1" {
		t.Skip("needs an RDMA device: `make guest` runs it")
	}
	data := make([]byte, 3<<20+17)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // cannot fail
	file, digest := writeFile(t, "input", data), fmt.Sprintf("%x", sha256.Sum256(data))
	for _, setting := range []string{"mpool_leave_pinned=true", "mpool_leave_pinned=false", "mpool_rdma_size=256K"} {
		mpoolctl(t, "demo", "--mca", "mpool", "rdma", "--mca", setting, file).start().exits(0).
			says(`route +by RDMA WRITE`, `producer +`+digest, `consumer +`+digest)
	}
}

func TestDemoGoesWithoutRDMAWriteWhereTheDeviceHasNone(t *testing.T) {
	testenv.FakeVerbs(t)
	file := writeFile(t, "input", []byte("data"))
	for _, device := range []string{"efa0", "iwarp0"} {
		mpoolctl(t, "demo", "--mca", "mpool", "rdma", "--mca", "mpool_rdma_device", device, file).start().exits(0).
			says(`route +between goroutines.*`+device, fmt.Sprintf(`consumer +%x`, sha256.Sum256([]byte("data"))))
	}
}
