package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
)

// fillQueue opens a sender, and sends so many messages of 1 KiB.
func fillQueue(t *testing.T, pool mpool.Mpool, name string, o queue.Options, messages int) *queue.Sender {
	t.Helper()
	s, err := queue.OpenSender(pool, name, o)
	testenv.Must(t, err)
	for range messages {
		b, err := pool.Alloc(1024, 0)
		testenv.Must(t, err)
		testenv.Must(t, s.TrySend(b, nil))
	}
	return s
}

func receiveOne(t *testing.T, pool mpool.Mpool, name string) queue.Message {
	t.Helper()
	r, err := queue.OpenReceiver(pool, name, queue.Options{})
	testenv.Must(t, err)
	m, err := r.TryReceive()
	testenv.Must(t, err)
	return m
}

func TestQueuesAndTopListEachQueue(t *testing.T) {
	pool, dir := watched(t)
	in(t, dir, "queues", "p", "--json").exits(0).says(`^\[\]$`)
	began := time.Now()
	fillQueue(t, pool, "audit", queue.Options{Topic: "events", Transient: true}, 0)
	fillQueue(t, pool, "jobs", queue.Options{Depth: 6, DropOldest: true, MaxDeliveries: 9}, 10)
	for range 6 {
		m := receiveOne(t, pool, "jobs")
		testenv.Must(t, m.Nack())
		testenv.Must(t, pool.Free(m.Buffer))
	}
	receiveOne(t, pool, "jobs")
	time.Sleep(10 * time.Millisecond)

	const row = `jobs +6 +5 +5 KiB +[\d.]+m?s +1 +1 +7 +4 +1 +-$`
	in(t, dir, "queues", "p").exits(0).says(`^audit +256 +0 +0 B +- +0 +1 +0 +0 +0 +events\n` + row)
	in(t, dir, "top", "p").exits(0).says(row + `\naudit `)
	in(t, dir, "check", "p").exits(0)
	want := []queueJSON{
		{Name: "audit", Topic: "events", Depth: 256, Transient: true, Senders: 1},
		{Name: "jobs", Depth: 6, DropOldest: true, MaxDeliveries: 9, Waiting: 5, WaitingBytes: 5 << 10, Unacknowledged: 1, Senders: 1, Receivers: 7, Drops: 4, Redeliveries: 1},
	}
	for _, got := range [][]queueJSON{
		decoded[[]queueJSON](t, in(t, dir, "queues", "p", "--json").exits(0)),
		decoded[topJSON](t, in(t, dir, "top", "p", "--json").exits(0)).Queues,
	} {
		age := got[1].OldestAgeSeconds
		if want[1].OldestAgeSeconds = age; !slices.Equal(got, want) || age < 0.005 || age > time.Since(began).Seconds()+1 {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestTopSharesASmallTerminalBetweenPeersAndQueues(t *testing.T) {
	pool, dir := watched(t)
	for i := range 20 {
		fillQueue(t, pool, fmt.Sprint("q", i), queue.Options{}, i)
	}
	p := pageFor(80, 24)
	report, err := shmfile.Survey(dir, "p", p.stretches(), true)
	testenv.Must(t, err)
	lines := p.lines("p", report)
	if text := strings.Join(lines, "\n"); len(lines) != 24 || !strings.Contains(text, "alive  ") || !strings.Contains(text, "\nq19 ") || !strings.HasSuffix(text, "more: see mpoolctl queues") {
		t.Errorf("%d lines:\n%s", len(lines), text)
	}
}

func TestAQueueIsPurgedAndDeletedWhilePeersRunWhateverTheFilesMode(t *testing.T) {
	for _, options := range []sm.Options{{}, {Mode: 0o644}, {Group: fmt.Sprint(os.Getgid())}} {
		options.Name, options.Dir, options.Size = "p", t.TempDir(), 1<<20
		pool, err := sm.Open(options)
		testenv.Must(t, err)
		s := fillQueue(t, pool, "jobs", queue.Options{}, 4)
		m := receiveOne(t, pool, "jobs")
		in(t, options.Dir, "queues", "p", "--purge", "jobs").exits(0).says(`^purged jobs, and dropped 3 waiting`)
		in(t, options.Dir, "queues", "p", "--purge", "jobs", "--json").exits(0).says(`"action": "purged"`, `"dropped": 0`)
		testenv.Must(t, m.Ack())
		in(t, options.Dir, "queues", "p", "--delete", "jobs").exits(0).says(`^deleted jobs$`)
		testenv.WantError(t, s.TrySend(mpool.Buffer{}, nil), fs.ErrNotExist)
		if stats := statsOf(t, pool); stats.LiveBuffers != 0 || stats.Peers != 1 || stats.Recoveries != 0 {
			t.Errorf("%+v", stats)
		}
		testenv.Must(t, pool.Finalize())
	}
}

func TestQueuesRefusesWhatIsNotThereAndLeavesItAsItIs(t *testing.T) {
	dir := segmentsOfEveryKind(t)
	dead := func() []byte {
		meta, err := os.ReadFile(filepath.Join(dir, "mcapool.dead.meta"))
		testenv.Must(t, err)
		return meta
	}
	before := dead()
	in(t, dir, "queues", "dead", "--purge", "jobs").exits(1).says(`"dead" is abandoned`)
	in(t, dir, "queues", "kept", "--delete", "jobs").exits(1).says(`no queue named "jobs"`)
	in(t, dir, "queues", "junk", "--delete", "jobs").exits(1).says(`too few`)
	in(t, dir, "queues", "live", "--purge", "a\x1b[2J").exits(1).says(`a\\x1b\[2J.*printable`)
	in(t, dir, "queues", "live", "--purge", "a", "--delete", "b").exits(2)
	in(t, dir, "queues", "live", "--purge", "").exits(2)
	in(t, dir, "queues", "nothing").exits(1).says(`no segment named "nothing"`)
	last := in(t, dir, "queues", "nothing", "--purge", "jobs").exits(1).says(`no segment named "nothing"`)
	if files := last.files(); len(files) != 7 || !bytes.Equal(before, dead()) {
		t.Errorf("the segments have changed: %v", files)
	}
}

// keptByQueues returns a directory with the segment "p", which has no peer.
func keptByQueues(t *testing.T) string {
	t.Helper()
	pool, dir := watched(t)
	fillQueue(t, pool, "empty", queue.Options{}, 0)
	fillQueue(t, pool, "jobs", queue.Options{}, 2)
	fillQueue(t, pool, "tap", queue.Options{Topic: "events"}, 0)
	testenv.Must(t, pool.Finalize())
	return dir
}

func TestASegmentThatItsQueuesKeepGoesOnlyByRm(t *testing.T) {
	dir := keptByQueues(t)
	in(t, dir, "ls").exits(0).says(`^p +idle +0 .* false +pool +kept by queue "jobs" and 1 more`)
	if got := decoded[[]segmentJSON](t, in(t, dir, "ls", "--json").exits(0)); !slices.Equal(got[0].KeptByQueues, []string{"jobs", "tap"}) {
		t.Errorf("%+v", got)
	}
	in(t, dir, "gc").exits(0).says(`^kept +p +it has names, or a queue`)
	in(t, dir, "rm", "p").exits(0).leavesNothing()
}

func TestASegmentGoesWithTheLastQueueThatKeptIt(t *testing.T) {
	dir := keptByQueues(t)
	in(t, dir, "queues", "p", "--delete", "tap").exits(0)
	in(t, dir, "ls").exits(0).says(`kept by queue "jobs": see`)
	in(t, dir, "queues", "p", "--purge", "jobs").exits(0).says("dropped 2 ").leavesNothing()
}

func TestRootPurgesAnotherUsersQueue(t *testing.T) {
	testenv.Root(t)
	dir := keptByQueues(t)
	for _, part := range []string{"meta", "data"} {
		testenv.Must(t, os.Chown(filepath.Join(dir, "mcapool.p."+part), 12345, 12345))
	}
	in(t, dir, "queues", "p", "--purge", "jobs").exits(0).says("dropped 2 ")
}

func TestADamagedQueueFailsCheckAndItsNameStaysText(t *testing.T) {
	dir := keptByQueues(t)
	in(t, dir, "__complete", "queues", "p", "--purge", "").exits(0).says(`^empty\njobs\ntap\n:`)
	in(t, dir, "check", "p").exits(0)

	area := format.Identity{Size: 4 << 20, MaxSize: 64 << 20}.MetadataSize()
	const queueSize, depthAt, nameAt = 640, 32, 128
	jobs := int64(area + format.QueueAreaFixed + queueSize)
	overwrite(t, dir, "p", jobs+nameAt, "\x04\x1b[2J")
	overwrite(t, dir, "p", jobs+depthAt, "\x00\x00")
	in(t, dir, "check", "p").exits(1).says(`queue 1 .*\\x1b\[2J`)
	for _, args := range [][]string{{"queues", "p"}, {"top", "p"}, {"ls"}} {
		in(t, dir, args...).exits(0).says(`\\x1b\[2J`)
	}
	in(t, dir, "__complete", "queues", "p", "--delete", "").exits(0).says(`\Aempty\ntap\n:`)
}
