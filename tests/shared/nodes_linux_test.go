package shared

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool/sm"
)

// onNetwork runs body with a directory on FUSE, which counts as a network file
// system.
func onNetwork(t *testing.T, body func(sm.Options)) {
	t.Helper()
	testenv.Long(t)
	program := testenv.Program(t, "fuse-overlayfs", "fuse-overlayfs")
	if _, err := os.Stat("/dev/fuse"); err != nil {
		testenv.Missing(t, "FUSE: %v", err)
	}
	testenv.WithPrivateMounts(t, func() {
		o, store := fresh(t), fresh(t).Dir
		server := exec.Command(program, "-f", "-o", fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,allow_other", fresh(t).Dir, store, fresh(t).Dir), o.Dir)
		server.Stderr, server.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		testenv.Must(t, server.Start())
		t.Cleanup(func() {
			testenv.Must(t, syscall.Unmount(o.Dir, syscall.MNT_DETACH))
			_, _ = server.Process.Kill(), server.Wait()
		})
		for began := time.Now(); ; time.Sleep(time.Millisecond) {
			if v, _ := sys.VolumeOf(o.Dir, o.Dir); v.Remote {
				break
			} else if time.Since(began) > hang {
				t.Fatal("fuse-overlayfs mounted nothing")
			}
		}
		o.Size = mib
		body(o)
	})
}

func TestAJobsNodesThatShareADirectoryDoNotMeet(t *testing.T) {
	onNetwork(t, func(o sm.Options) {
		o.Name = ""
		first := onHost(t, "node1", o)
		wantMeeting(t, first, onHost(t, "node1", o), true)
		wantMeeting(t, first, onHost(t, "node2", o), false)
	})
}
