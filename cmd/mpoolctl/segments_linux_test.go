package main

import (
	"encoding/json"
	"os"
	"os/user"
	"path/filepath"
	"reflect"
	"syscall"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

func in(t *testing.T, dir string, args ...string) *run {
	t.Helper()
	r := mpoolctl(t, args...)
	r.segments = dir
	return r
}

func decoded[T any](t *testing.T, r *run) (v T) {
	t.Helper()
	testenv.Must(t, json.Unmarshal([]byte(r.stdout.String()), &v))
	return v
}

// segmentsOfEveryKind returns a directory with the segments "dead", "junk", "kept" and "live".
func segmentsOfEveryKind(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	open := func(options sm.Options) (mpool.Mpool, mpool.Buffer) {
		options.Dir, options.Size = dir, 1<<20
		pool, err := sm.Open(options)
		testenv.Must(t, err)
		t.Cleanup(func() { _ = pool.Finalize() })
		b, err := pool.Alloc(1000, 0)
		testenv.Must(t, err)
		return pool, b
	}
	live, shared := open(sm.Options{Name: "live"})
	_, err := mpool.Share(live, shared)
	testenv.Must(t, err)
	open(sm.Options{Name: "live"})
	kept, sent := open(sm.Options{Name: "kept", Persist: true})
	_, err = mpool.Transfer(kept, sent)
	testenv.Must(t, err)
	testenv.Must(t, kept.Finalize())
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "mcapool.junk.meta"), []byte("not ours"), 0o600))

	demo := in(t, dir, "demo", "--mca", "mpool_sm_name", "dead", "/dev/zero").start()
	demo.consumer()
	testenv.Must(t, syscall.Kill(-demo.Process.Pid, syscall.SIGSTOP)) // so that neither cleans up after the other
	testenv.Must(t, syscall.Kill(-demo.Process.Pid, syscall.SIGKILL))
	demo.exits(-1)
	return dir
}

func TestLsTellsSegmentsApart(t *testing.T) {
	dir := segmentsOfEveryKind(t)
	in(t, dir, "ls").exits(0).says(`^dead +abandoned +0`, `^junk +unreadable .*too few`, `^kept +idle +0 +1 MiB +1 +1000 B +true`, `^live +live +2`)
	segments := decoded[[]segmentJSON](t, mpoolctl(t, "ls", "--json", "--dir", dir).exits(0))
	if len(segments) != 4 || segments[0].DeadPeers == 0 || segments[2].TransitBytes != 1000 || segments[3].LiveBuffers != 2 {
		t.Errorf("%+v", segments)
	}
	mpoolctl(t, "ls", "--json").exits(0).says(`^\[\]$`)
}

func TestPeersShowsWhatEachHolds(t *testing.T) {
	dir := segmentsOfEveryKind(t)
	want := []peerJSON{
		{Slot: 0, PID: os.Getpid(), Alive: true, SharedBuffers: 1, SharedBytes: 1000},
		{Slot: 1, PID: os.Getpid(), Alive: true, HeldBuffers: 1, HeldBytes: 1000},
	}
	me, err := user.Current()
	testenv.Must(t, err)
	for i := range want {
		want[i].Label, want[i].UID, want[i].User, want[i].Waits = filepath.Base(os.Args[0]), new(uint32(os.Geteuid())), me.Username, []waitJSON{}
	}
	if got := decoded[[]peerJSON](t, in(t, dir, "peers", "live", "--json").exits(0)); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	in(t, dir, "peers", "dead").exits(0).says(`^0 +\d+ +dead`)
	in(t, dir, "peers", "kept").exits(0).says(`in transit +1 +1000 B`)
	in(t, dir, "peers", "nothing").exits(1).says(`no segment named "nothing"`)
	in(t, dir, "peers", "../live").exits(1).says(`contains "/"`)
}

func TestCheckPassesSoundSegmentsAndFailsDamagedOnes(t *testing.T) {
	dir := segmentsOfEveryKind(t)
	for _, name := range []string{"live", "kept", "dead"} {
		in(t, dir, "check", name).exits(0).says(name + ": ok")
	}
	in(t, dir, "check", "junk").exits(1).says("too few")

	const firstUnitWord = 135168
	overwrite(t, dir, "kept", firstUnitWord, "\xff")
	if got := decoded[checkJSON](t, in(t, dir, "check", "kept", "--json").exits(1)); got.OK || len(got.Problems) != 1 {
		t.Errorf("%+v", got)
	}
}

func overwrite(t *testing.T, dir, name string, offset int64, text string) {
	t.Helper()
	meta, err := os.OpenFile(filepath.Join(dir, "mcapool."+name+".meta"), os.O_WRONLY, 0)
	testenv.Must(t, err)
	_, err = meta.WriteAt([]byte(text), offset)
	testenv.Must(t, err)
	testenv.Must(t, meta.Close())
}

func TestCheckClaimsOnlyWhatItVerified(t *testing.T) {
	const versionAt, phaseAt = 8, 64
	dir := segmentsOfEveryKind(t)
	in(t, dir, "check", "dead").exits(0).says(`living peers: 0, dead peers: [12]`)

	overwrite(t, dir, "dead", phaseAt, "creating")
	in(t, dir, "check", "dead").exits(1).says("not checked.*mpoolctl gc")
	overwrite(t, dir, "live", phaseAt, "creating")
	in(t, dir, "check", "live").exits(1).says("not checked.*try again")
	overwrite(t, dir, "kept", versionAt, "\x03")
	in(t, dir, "check", "kept").exits(1).says("format version 3", `"kept" cannot be read`)
}

func TestGcRemovesOnlyWhatIsAbandonedAndRmWhatIsIdle(t *testing.T) {
	dir := segmentsOfEveryKind(t)
	leaves := func(r *run, files int) {
		t.Helper()
		if got := r.files(); len(got) != files {
			t.Fatalf("%v left %v", r.Args[1:], got)
		}
	}
	leaves(in(t, dir, "gc", "--dry-run").exits(0).says(`^would remove +dead`, `^kept +kept +it is persistent`, `^kept +live +it has a living peer`), 7)
	gc := in(t, dir, "gc", "--json").exits(0)
	if got := decoded[[]removalJSON](t, gc); got[0] != (removalJSON{Name: "dead", Kind: "pool", Action: "removed"}) {
		t.Errorf("%+v", got)
	}
	leaves(gc, 5)
	leaves(in(t, dir, "rm", "live").exits(1).says("living peer"), 5)
	leaves(in(t, dir, "rm", "junk").exits(1), 5)
	leaves(in(t, dir, "rm", "kept").exits(0), 3)
}
