package shared

import (
	"bytes"
	"errors"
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
			o.Mode, o.Group = 0o660, strconv.Itoa(guest)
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

func TestASegmentThatIsMoreOpenThanTheJoinerAllowsIsRefused(t *testing.T) {
	testenv.Root(t)
	type access struct {
		mode  fs.FileMode
		group string
	}
	const ours, theirs = "61100", "61101"
	for _, c := range []struct {
		creator, joiner access
		joins           bool
	}{
		{access{0o660, ours}, access{}, false},
		{access{0o640, ""}, access{}, false},
		{access{0o604, ""}, access{0o660, ""}, false},
		{access{0o660, ours}, access{0o640, ours}, false},
		{access{0o660, ours}, access{0o660, theirs}, false},
		{access{0o660, ours}, access{0o660, ""}, false},
		{access{0o660, ours}, access{0, ours}, true},
		{access{0o660, ours}, access{0o666, theirs}, true},
		{access{0o600, ours}, access{}, true},
		{access{}, access{0o660, ours}, true},
	} {
		o := fresh(t)
		o.Mode, o.Group = c.creator.mode, c.creator.group
		open(t, o)
		o.Mode, o.Group = c.joiner.mode, c.joiner.group
		if err := refusal(o); c.joins {
			testenv.Must(t, err)
		} else {
			testenv.WantError(t, err, mpool.ErrInvalid, metaPath(o), fmt.Sprintf("mode %#o", c.creator.mode), "sm.mode", "sm.group")
		}
	}
	o := fresh(t)
	open(t, o)
	testenv.Must(t, os.Chmod(dataPath(o), 0o644))
	testenv.WantError(t, refusal(o), mpool.ErrInvalid, dataPath(o), "chmod")
}

// inTeamDir returns the options of a segment in a group's directory of mode 3777.
func inTeamDir(t *testing.T) sm.Options {
	t.Helper()
	testenv.Root(t)
	o := fresh(t)
	o.Size, o.Group = 32*mib, strconv.Itoa(team)
	testenv.Must(t, errors.Join(os.Chown(o.Dir, 0, team), os.Chmod(o.Dir, 0o777|os.ModeSetgid|os.ModeSticky)))
	return o
}

func TestAnAbandonedSegmentStartsAfreshForAUserWhoCannotRemoveIt(t *testing.T) {
	for name, size := range map[string]int{"the same size": 32 * mib, "another size": 48 * mib} {
		t.Run(name, func(t *testing.T) {
			o := inTeamDir(t)
			first := join(t, o, asUser(owner, team))
			h := first.produce(opTransfer, 24*mib, 1)
			first.kill()

			o.AttachOnly = true
			next := start(t, asUser(guest, team))
			testenv.WantError(t, next.try(request{Op: opOpen, Options: o}), mpool.ErrUnavailable, "sm.create is off")
			o.AttachOnly, o.Size = false, size
			next.do(request{Op: opOpen, Options: o})
			testenv.WantError(t, next.try(request{Op: opImport, Handle: h}), mpool.ErrStale)
			if bytes.Contains(read(t, dataPath(o)), []byte{1}) {
				t.Error("the new segment has the old one's data")
			}
			next.do(request{Op: opAlloc, Size: size})
			next.do(request{Op: opFree})
			wantMeeting(t, next, join(t, o, asUser(owner, team)), true)
		})
	}
}

func TestTheLastPeerGivesBackTheRoomOfFilesThatItCannotRemove(t *testing.T) {
	o := inTeamDir(t)
	creator, member := join(t, o, asUser(owner, team)), join(t, o, asUser(guest, team))
	creator.do(request{Op: opFinalize})
	member.do(request{Op: opFinalize})
	var info syscall.Stat_t
	if err := syscall.Stat(dataPath(o), &info); err != nil || info.Blocks != 0 {
		t.Errorf("the data file keeps %d blocks (error: %v)", info.Blocks, err)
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
