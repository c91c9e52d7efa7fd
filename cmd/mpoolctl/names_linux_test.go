package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/heap"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/mpool/store"
)

// putNames stores one buffer of 1 KiB under all the names, with the header "v1".
func putNames(t *testing.T, pool mpool.Mpool, names ...string) *store.Store {
	t.Helper()
	s, err := store.Open(pool)
	testenv.Must(t, err)
	b, err := pool.Alloc(1024, 0)
	testenv.Must(t, err)
	for _, name := range names {
		testenv.Must(t, s.Put(name, b, []byte("v1")))
	}
	testenv.Must(t, pool.Free(b))
	return s
}

func wantNoTraceOfAPeer(t *testing.T, pool mpool.Mpool, buffers int64) {
	t.Helper()
	if stats := statsOf(t, pool); stats.LiveBuffers != buffers || stats.Peers != 1 || stats.Recoveries != 0 {
		t.Errorf("%+v", stats)
	}
}

func TestNamesTopAndCheckShowTheStore(t *testing.T) {
	pool, dir := watched(t)
	in(t, dir, "names", "p", "--json").exits(0).says(`^\[\]$`)
	s := putNames(t, pool, "b/2", "a", "b/1")
	_, _, err := s.GetOrLoad(t.Context(), "b/3", func() (mpool.Buffer, []byte, error) {
		in(t, dir, "names", "p").exits(0).says(`\ASIZE +HEADER +NAME\n1 KiB +2 B +a\n.* b/1\n.* b/2\n\z`)
		in(t, dir, "top", "p").exits(0).says(`^names  3 of 3584, 3 KiB stored, loading: 1$`)
		in(t, dir, "top", "p", "--json").exits(0).says(`"names": 3,\s+"bytes": 3072,\s+"loads": 1,\s+"max_names": 3584\s`)
		in(t, dir, "check", "p").exits(0).says(`ok .*names: 3\)`)
		return mpool.Buffer{}, nil, nil
	})
	testenv.Must(t, err)
	want := []nameJSON{{"b/1", "Yi8x", 1024, "djE="}, {"b/2", "Yi8y", 1024, "djE="}, {"b/3", "Yi8z", 0, ""}}
	if got := decoded[[]nameJSON](t, in(t, dir, "names", "p", "--prefix", "b/", "--json").exits(0)); !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestTopRepeatsItsCountOfNamesUntilTheNextIsDue(t *testing.T) {
	pool, dir := watched(t)
	var s surveyor
	for i, want := range []int64{1, 1, 3} {
		putNames(t, pool, fmt.Sprint(i))
		if s.nextCount = (time.Time{}); i == 1 {
			s.nextCount = time.Now().Add(time.Hour)
		}
		if report, err := s.survey(dir, "p", 1); err != nil || report.Names.Stored.Buffers != want || report.Live.Buffers != int64(i+1) {
			t.Errorf("survey %d has %+v and %+v (error: %v)", i, report.Names, report.Live, err)
		}
	}
}

func TestWhatIsPutComesBackFromAFileOrAPipe(t *testing.T) {
	pool, dir := watched(t)
	s := putNames(t, pool, "w")
	for _, size := range []int{0, 1, 1<<20 + 7} {
		content := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(content) // it never fails
		partlyRead, err := os.Open(writeFile(t, "in", append([]byte("read"), content...)))
		testenv.Must(t, err)
		_, err = partlyRead.Seek(4, io.SeekStart)
		testenv.Must(t, err)
		for i, stdin := range []io.Reader{nil, bytes.NewReader(content), partlyRead} {
			file := "-"
			if stdin == nil {
				file = writeFile(t, "in", content)
			}
			put := in(t, dir, "names", "p", "--put", "w", "--file", file, "--header", fmt.Sprint(i), "--json")
			put.Stdin = stdin
			put.exits(0).says(fmt.Sprintf(`"action": "stored",\s+"bytes": %d$`, size))
			b, header, err := s.Get("w")
			if err != nil || !bytes.Equal(b.Bytes(), content) || string(header) != fmt.Sprint(i) {
				t.Errorf("input %d of %d bytes became %d with the header %q (error: %v)", i, size, len(b.Bytes()), header, err)
			}
			testenv.Must(t, pool.Free(b))
		}
		if got := in(t, dir, "names", "p", "--get", "w").exits(0).stdout.String(); got != string(content) {
			t.Errorf("%d bytes came back as %d others", size, len(got))
		}
		testenv.Must(t, partlyRead.Close())
	}
	in(t, dir, "names", "p", "--put", "w", "--file", "/proc/self/status").exits(0).says(`^stored w, [1-9]`)
	in(t, dir, "names", "p", "--delete", "w").exits(0).says(`^deleted w$`)
	wantNoTraceOfAPeer(t, pool, 0)
}

func TestGetLeavesThePoolInOrderWhenItsReaderHasGone(t *testing.T) {
	pool, dir := watched(t)
	putNames(t, pool, "w")
	r, w, err := os.Pipe()
	testenv.Must(t, errors.Join(err, r.Close()))
	get := in(t, dir, "names", "p", "--get", "w")
	get.Stdout = w
	get.exits(1).says("broken pipe")
	testenv.Must(t, w.Close())
	wantNoTraceOfAPeer(t, pool, 1)
}

func TestANameOfAnyBytesStaysTextAndCanBeGivenBack(t *testing.T) {
	const odd = "\x00\xff\x1b[2J\n\t\x7f\u009b\u202e\U000e0001é"
	pool, dir := watched(t)
	putNames(t, pool, odd, "$(a)", "models/a")
	list := in(t, dir, "names", "p", "--json").exits(0)
	row := decoded[[]nameJSON](t, list)[0]
	if row.Name != strings.ToValidUTF8(odd, "\ufffd") {
		t.Errorf("%+v", row)
	}
	for _, r := range []*run{
		list,
		in(t, dir, "names", "p").exits(0).says(` \\x00\\xff\\x1b\[2J\\n\\t.*é$`),
		in(t, dir, "__complete", "names", "p", "--get", "").exits(0).says(`\Amodels/a\n:`),
		in(t, dir, "names", "p", "--base64", "--put", row.NameBase64, "--header", "AP8=", "--file", os.DevNull).exits(0),
		in(t, dir, "names", "p", "--base64", "--prefix", "AP8=", "--json").exits(0).says(`"bytes": 0,\s+"header_base64": "AP8="`),
		in(t, dir, "names", "p", "--base64", "--delete", row.NameBase64, "--json").exits(0).says(`"deleted"`),
		in(t, dir, "names", "p", "--base64", "--get", row.NameBase64).exits(1).says(`no buffer named "\\x00`),
	} {
		if text := r.stdout.String() + r.stderr.String(); strings.ContainsAny(text, "\x00\x1b\t\x7f\u009b\u202e\U000e0001") {
			t.Errorf("%q printed %q", r.Args[1:], text)
		}
	}
}

func TestCompletionOffersTheFirstNamesAndTheLast(t *testing.T) {
	pool, dir := watched(t)
	names := []string{"j", "kz"}
	for i := range 1100 {
		names = append(names, fmt.Sprintf("ka%04d", i))
	}
	putNames(t, pool, names...)
	in(t, dir, "__complete", "names", "").exits(0).says(`\Ap\n:`)
	in(t, dir, "__complete", "names", "p", "--delete", "k").exits(0).says(`\Aka0000$`, `^ka0998\nkz\n:`)
}

func TestNamesRefusesBadInputAndLeavesTheStoreAsItIs(t *testing.T) {
	pool, dir := watched(t)
	putNames(t, pool, "w")
	for _, c := range []struct {
		status     int
		args, says string
	}{
		{2, "--get w --delete w", "only one of --get and --delete"},
		{2, "--delete=", "has 0 bytes"},
		{2, "--get " + strings.Repeat("n", 256), "has 256 bytes"},
		{2, "--put w", "needs --file"},
		{2, "--put w --file - --header " + strings.Repeat("h", 257), "has 257 bytes"},
		{2, "--delete w --file -", "go with --put"},
		{2, "--get w --json", "leave out --json"},
		{2, "--base64 --delete w", "not base64"},
		{1, "--delete x", `"p" has no buffer named "x"`},
		{1, "--put w --file " + dir + "/nothing", "no such file"},
		{1, "--put w --file " + dir, "is a directory"},
		{1, "--put w --file /dev/zero", "more than the pool's 4 MiB"},
		{1, "--put w --file " + writeFile(t, "large", make([]byte, 4<<20)), "sm.size"},
	} {
		in(t, dir, append([]string{"names", "p"}, strings.Fields(c.args)...)...).exits(c.status).says(c.says)
	}
	in(t, dir, "names", "q").exits(1).says(`no segment named "q"`)
	in(t, dir, "names", "q", "--put", "w", "--file", "-").exits(1).says(`no segment named "q"`)
	in(t, dir, "names", "p").exits(0).says(`NAME\n1 KiB +2 B +w\n\z`)
	wantNoTraceOfAPeer(t, pool, 1)
}

func TestPutRefusesFilesThatAreMoreOpenThanItsConfiguration(t *testing.T) {
	dir := t.TempDir()
	pool, err := sm.Open(sm.Options{Name: "p", Dir: dir, Size: 1 << 20, Mode: 0o644})
	testenv.Must(t, err)
	in(t, dir, "names", "p", "--put", "w", "--file", "-").exits(1).says("mode 0644 .* sm.mode")
	in(t, dir, "names", "p", "--put", "w", "--file", "-", "--mca", "mpool_sm_mode", "0644").exits(0)
	in(t, dir, "names", "p", "--get", "w").exits(0)
	in(t, dir, "names", "p", "--delete", "w").exits(0)
	testenv.Must(t, pool.Finalize())
}

func TestASegmentThatItsNamesKeepGoesByRmOrWithTheLastOne(t *testing.T) {
	for _, removal := range [][]string{{"rm", "p"}, {"names", "p", "--delete", "w"}} {
		pool, dir := watched(t)
		putNames(t, pool, "w")
		fillQueue(t, pool, "jobs", queue.Options{}, 1)
		testenv.Must(t, pool.Finalize())
		in(t, dir, "ls").exits(0).says(`kept by names, and by queue "jobs": see mpoolctl names and queues$`)
		in(t, dir, "queues", "p", "--delete", "jobs").exits(0)
		in(t, dir, "ls").exits(0).says(`^p +idle +0 .* false +pool +kept by names: see mpoolctl names$`)
		in(t, dir, "ls", "--json").exits(0).says(`"kept_by_names": true`)
		in(t, dir, "gc").exits(0).says(`^kept +p +it has names`)
		in(t, dir, removal...).exits(0).leavesNothing()
	}
}

func TestADamagedListOfNamesIsNeitherCountedNorCollected(t *testing.T) {
	pool, dir := watched(t)
	putNames(t, pool, "a", "b", "c")
	access, err := heap.AccessTo(pool, "names")
	testenv.Must(t, err)
	area, err := access.EnterNames(false)
	testenv.Must(t, err)
	area.Entry[1].Link.Store(area.Entry[1].Link.Load().To(format.FirstEntry + 5000))
	access.Exit()
	testenv.Must(t, pool.Finalize())

	in(t, dir, "check", "p").exits(1).says("list of names is broken")
	in(t, dir, "names", "p").exits(1).says(`\Ampoolctl: .*list of names is broken`)
	in(t, dir, "top", "p").exits(0).says(`^names  damaged`)
	in(t, dir, "top", "p", "--json").exits(0).says(`"store": {\s+"max_names": 3584,\s+"error": ".*broken`)
	in(t, dir, "gc").exits(0).says(`^kept +p `)
	in(t, dir, "rm", "p").exits(0).leavesNothing()
}
