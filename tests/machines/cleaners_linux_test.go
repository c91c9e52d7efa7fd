package machines

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/mpool/sm/segment"
)

func TestSystemdDoesNotAgeSegmentsOut(t *testing.T) {
	testenv.Long(t)
	tmpfiles, dir := testenv.Program(t, "systemd-tmpfiles", "systemd"), tmpfsDir(t)
	open(t, sm.Options{Dir: dir, Name: "live", Size: mib})
	stored := sm.Options{Dir: dir, Name: "stored", Size: mib, Persist: true}
	testenv.Must(t, must(sm.Open(stored)).Finalize())
	copied := sm.Options{Dir: dir, Name: "copied", Size: mib, Persist: true}
	testenv.Must(t, must(sm.Open(copied)).Finalize())
	for _, file := range must(filepath.Glob(dir + "/*copied*")) {
		testenv.Must(t, os.Chmod(file, 0o600)) // as cp leaves it
	}
	open(t, copied)
	raw := must(segment.Create(segment.Options{Dir: dir, DataSize: mib}))
	defer func() { testenv.Must(t, raw.Close()) }()
	want := must(filepath.Glob(dir + "/*"))
	testenv.Must(t, os.WriteFile(dir+"/litter", nil, 0o600))

	clean := exec.Command(tmpfiles, "--clean", "-")
	clean.Stdin = strings.NewReader(fmt.Sprintf("e %s - - - 0\n", dir)) // whatever their age
	out, err := clean.CombinedOutput()
	if left := must(filepath.Glob(dir + "/*")); err != nil || len(want) != 7 || !slices.Equal(left, want) {
		t.Errorf("it left %v of %v (error: %v): %s", left, want, err, out)
	}
}
