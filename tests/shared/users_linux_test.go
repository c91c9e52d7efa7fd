package shared

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

// Users and a group that need no entry in /etc.
const owner, guest, team = 61001, 61002, 61100

func asUser(uid uint32, groups ...uint32) func(*exec.Cmd) {
	return func(cmd *exec.Cmd) {
		cmd.Dir = "/"
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uid, Gid: uid, Groups: groups}
	}
}

func wantAccess(t *testing.T, o sm.Options, mode fs.FileMode, gid uint32) {
	t.Helper()
	for _, path := range []string{metaPath(o), dataPath(o)} {
		var info syscall.Stat_t
		testenv.Must(t, syscall.Stat(path, &info))
		if got := fs.FileMode(info.Mode).Perm(); got != mode || info.Gid != gid {
			t.Errorf("%s has mode %v and group %d, want %v and %d", path, got, info.Gid, mode, gid)
		}
	}
}

func TestASegmentIsItsUsersAloneByDefault(t *testing.T) {
	testenv.Root(t)
	o := fresh(t)
	creator := join(t, o, asUser(owner))
	wantAccess(t, o, 0o600, owner)
	testenv.WantError(t, start(t, asUser(guest)).try(request{Op: opOpen, Options: o}), mpool.ErrInvalid, "permission denied", "sm.group")
	testenv.WantError(t, refusal(o), mpool.ErrInvalid, "belongs to user 61001")
	wantMeeting(t, creator, join(t, o, asUser(owner)), true)
}

func TestUsersDoNotMeetUnderTheDefaultName(t *testing.T) {
	testenv.Root(t)
	o := fresh(t)
	o.Name = ""
	wantMeeting(t, join(t, o, asUser(owner)), join(t, o, asUser(guest)), false)
}

func TestAGroupSharesASegment(t *testing.T) {
	testenv.Root(t)
	o := fresh(t)
	o.Group = strconv.Itoa(team)
	creator, member := join(t, o, asUser(owner, team)), join(t, o, asUser(guest, team))
	wantAccess(t, o, 0o660, team)
	wantMeeting(t, creator, member, true)
	testenv.WantError(t, start(t, asUser(guest)).try(request{Op: opOpen, Options: o}), mpool.ErrInvalid, "permission denied")

	// The sticky directory keeps the member from removing the files, so they are used again.
	creator.do(request{Op: opFinalize})
	member.do(request{Op: opFinalize})
	member.do(request{Op: opOpen, Options: o})
	creator.do(request{Op: opOpen, Options: o})
	wantMeeting(t, member, creator, true)
	member.do(request{Op: opFinalize})
	creator.do(request{Op: opFinalize})
	wantEmpty(t, o.Dir)
}

func TestAGroupThatTheUserIsNotInIsRefused(t *testing.T) {
	testenv.Root(t)
	o := fresh(t)
	o.Group = strconv.Itoa(team)
	testenv.WantError(t, start(t, asUser(owner)).try(request{Op: opOpen, Options: o}), mpool.ErrInvalid, "sm.group 61100")
	wantEmpty(t, o.Dir)
}

func TestAnotherUsersSegmentIsJoinedOnlyByAModeThatLetsThatUserWrite(t *testing.T) {
	testenv.Root(t)
	for mode, trusted := range map[fs.FileMode]bool{0: false, 0o640: false, 0o644: false, 0o660: true, 0o666: true} {
		t.Run(fmt.Sprintf("%#o", mode), func(t *testing.T) {
			o := fresh(t)
			o.Mode, o.Group = 0o666, strconv.Itoa(guest)
			creator, other := join(t, o, asUser(owner, guest)), start(t, asUser(guest))
			o.Mode, o.Group = mode, ""
			if err := other.try(request{Op: opOpen, Options: o}); trusted {
				testenv.Must(t, err)
				wantMeeting(t, creator, other, true)
			} else {
				testenv.WantError(t, err, mpool.ErrInvalid, "belongs to user 61001")
			}
		})
	}
}

func TestADataFileOfAnotherUserIsRefused(t *testing.T) {
	testenv.Root(t)
	o := fresh(t)
	join(t, o)
	testenv.Must(t, os.Chown(dataPath(o), guest, guest))
	testenv.WantError(t, refusal(o), mpool.ErrInvalid, dataPath(o), "belongs to user 61002")
}

func TestADirectoryThatTheUserCannotWriteIsNamed(t *testing.T) {
	testenv.Root(t)
	o := fresh(t)
	testenv.Must(t, os.Chmod(o.Dir, 0o755))
	testenv.WantError(t, start(t, asUser(owner)).try(request{Op: opOpen, Options: o}), mpool.ErrUnavailable, o.Dir, "sm.dir")
}

func TestAChildOfAnotherUserInheritsAMemfdButNotPrivateFiles(t *testing.T) {
	testenv.Root(t)
	o := fresh(t)
	testenv.WantError(t, start(t, asUser(guest), exporting(t, open(t, o))).try(request{Op: opInherit}), mpool.ErrInvalid, "sm.group", "memfd")
	o.Backing = sm.Memfd
	pool := open(t, o)
	child := start(t, asUser(guest), exporting(t, pool))
	child.do(request{Op: opInherit})
	child.consume(transfer(t, pool, 1), 1)
}
