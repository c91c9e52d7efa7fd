package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/mpool/sm/segment"
)

const rawCreator = "raw-creator"

func createRawAndWait(dir, name string) {
	s, err := segment.Create(segment.Options{Dir: dir, Name: name, DataSize: 1 << 20})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(s.Descriptor())
	time.Sleep(time.Hour)
}

// startRawCreator returns a new raw segment, and a function that ends its creator by SIGTERM.
func startRawCreator(t *testing.T, dir, name string) (d segment.Descriptor, terminate func()) {
	t.Helper()
	cmd := testenv.Child(t, rawCreator, dir, name)
	out, err := cmd.StdoutPipe()
	testenv.Must(t, errors.Join(err, cmd.Start()))
	terminate = func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // it may have ended before
		_ = cmd.Wait()
	}
	t.Cleanup(terminate)
	var text string
	_, err = fmt.Fscan(out, &text)
	testenv.Must(t, errors.Join(err, d.UnmarshalText([]byte(text))))
	return d, terminate
}

func leaveRaw(t *testing.T, dir, name string) {
	t.Helper()
	_, terminate := startRawCreator(t, dir, name)
	terminate()
}

func wantFiles(t *testing.T, r *run, want ...string) {
	t.Helper()
	var got []string
	for _, file := range r.files() {
		got = append(got, file.Name())
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%q left %q, want %q", r.Args[1:], got, want)
	}
}

func TestGcRemovesTheRawSegmentsOfTerminatedCreators(t *testing.T) {
	dir := t.TempDir()
	leaveRaw(t, dir, "")
	leaveRaw(t, dir, "")
	d, terminate := startRawCreator(t, dir, "")
	s, err := segment.Attach(d)
	testenv.Must(t, err)
	in(t, dir, "ls").exits(0).says(`^mcapool-raw-\w+ +abandoned +0 +1 MiB +- +- +false +raw`, `^mcapool-raw-\w+ +live +2 `)
	terminate()
	if r := in(t, dir, "gc", "--dry-run").exits(0).says(`^would remove +mcapool-raw-`); len(r.files()) != 3 {
		t.Fatalf("a dry run left %v", r.files())
	}
	in(t, dir, "gc").exits(0).says(`^removed +mcapool-raw-`, `^kept +mcapool-raw-\w+ +it has a living peer`)
	left := decoded[[]segmentJSON](t, in(t, dir, "ls", "--json").exits(0))
	if len(left) != 1 || left[0].Kind != "raw" || left[0].Peers != 1 || left[0].CommittedBytes < 1<<20 || left[0].Path != filepath.Join(dir, left[0].Name) {
		t.Fatalf("%+v", left)
	}
	in(t, dir, "rm", left[0].Name).exits(1).says("living peer")
	testenv.Must(t, s.Close())
	wantFiles(t, in(t, dir, "gc").exits(0))
}

func TestARawSegmentThatMayBeWantedGoesOnlyByRm(t *testing.T) {
	const odd, version1 = "a\x1b[2J\n$(b)", "mcapool-raw-0102030405060708090a0b0c0d0e0f10"
	dir := t.TempDir()
	leaveRaw(t, dir, odd)
	leaveRaw(t, dir, "frames")
	stored, err := os.ReadFile("../../mpool/sm/segment/testdata/v1.segment")
	testenv.Must(t, errors.Join(err, os.WriteFile(filepath.Join(dir, version1), stored, 0o600)))

	ls := in(t, dir, "ls").exits(0).says(`^a\\x1b\[2J\\n\$\(b\) +idle`, `^frames +idle +0 .*true +raw`, `^`+version1+` +unknown`)
	gc := in(t, dir, "gc").exits(0).says(`^kept +frames +it was given a name`, `^kept +`+version1+` +it has format version 1`)
	wantFiles(t, gc, odd, "frames", version1)
	completion := in(t, dir, "__complete", "rm", "").exits(0).says(`^frames$`)
	for _, r := range []*run{ls, gc, completion, in(t, dir, "rm", odd).exits(0)} {
		if strings.Contains(r.stdout.String(), "\x1b") {
			t.Errorf("%q printed %q", r.Args[1:], &r.stdout)
		}
	}
	in(t, dir, "rm", "frames").exits(0)
	wantFiles(t, in(t, dir, "rm", version1).exits(0))
}

func TestOtherFilesAreNotTakenForRawSegments(t *testing.T) {
	dir := t.TempDir()
	testenv.Must(t, errors.Join(os.Mkdir(dir+"/dir", 0o700), syscall.Mkfifo(dir+"/fifo", 0o600), os.Symlink("dir/inner", dir+"/link"),
		os.WriteFile(dir+"/mcapool-raw-junk", []byte("junk"), 0o600), os.WriteFile(dir+"/notes", []byte("mine"), 0o600)))
	leaveRaw(t, dir+"/dir", "inner")
	if got := decoded[[]segmentJSON](t, in(t, dir, "ls", "--json").exits(0)); len(got) != 1 || got[0].State != "unreadable" {
		t.Errorf("%+v", got)
	}
	all := []string{"dir", "fifo", "link", "mcapool-raw-junk", "notes"}
	for _, name := range append(all, "dir/inner") {
		in(t, dir, "rm", name).exits(1)
	}
	wantFiles(t, in(t, dir, "gc").exits(0), all...)
}

func TestRmDoesNotGuessBetweenAPoolAndARawSegment(t *testing.T) {
	dir := t.TempDir()
	pool, err := sm.Open(sm.Options{Dir: dir, Name: "same", Size: 1 << 20, Persist: true})
	testenv.Must(t, err)
	testenv.Must(t, pool.Finalize())
	leaveRaw(t, dir, "same")
	in(t, dir, "rm", "same").exits(1).says("--kind")
	in(t, dir, "rm", "same", "--kind", "both").exits(2).says("pool or raw")
	in(t, dir, "rm", "same", "--kind", "raw").exits(0)
	wantFiles(t, in(t, dir, "rm", "same", "--kind", "raw").exits(1), "mcapool.same.data", "mcapool.same.meta")
	leaveRaw(t, dir, "same")
	wantFiles(t, in(t, dir, "rm", "same", "--kind", "pool").exits(0), "same")
}
