package sm_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/mpool/sm"
)

// If the collector closed its lock file, other peers would take back memory that
// the program may still be using through a slice.
func TestAPoolThatIsDroppedWithoutFinalizeStaysAPeer(t *testing.T) {
	dir := t.TempDir()
	if _, err := sm.Open(sm.Options{Name: "dropped", Dir: dir, Size: 1}); err != nil {
		t.Fatal(err)
	}
	for range 3 {
		runtime.GC()
		time.Sleep(10 * time.Millisecond) // for the cleanups
	}
	if report, err := shmfile.Inspect(dir, "dropped", false); err != nil || !report.Alive[0] {
		t.Fatalf("the peers are %v (error: %v)", report.Alive, err)
	}
}
