//go:build cgo

package verbs

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
	"unsafe"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
)

func TestLayoutsMatchTheInstalledHeaders(t *testing.T) {
	testenv.Long(t)
	cc := testenv.Program(t, "gcc", "gcc")
	if _, err := os.Stat("/usr/include/infiniband/verbs.h"); err != nil {
		testenv.Missing(t, "the verbs headers: apt-get install libibverbs-dev")
	}
	if out, err := exec.Command(cc, "-fsyntax-only", "testdata/layout.c").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestAMissingLibraryIsUnavailableAndNamed(t *testing.T) {
	_, err := load("libibverbs.so.absent")
	if !errors.Is(err, mpool.ErrUnavailable) || !strings.Contains(err.Error(), "libibverbs.so.absent") {
		t.Fatalf("load = %v", err)
	}
}

func TestAMissingFunctionIsUnavailableAndNamed(t *testing.T) {
	testenv.Long(t)
	if err := Load(); err != nil {
		testenv.Missing(t, "%v", err)
	}
	err := Resolve(map[string]*unsafe.Pointer{"ibv_absent": new(unsafe.Pointer)})
	if !errors.Is(err, mpool.ErrUnavailable) || !strings.Contains(err.Error(), "ibv_absent") {
		t.Fatalf("Resolve = %v", err)
	}
}
