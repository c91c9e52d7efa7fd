package sm_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"time"
	"unsafe"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
)

// ends is a peer's senders and receivers. It goes on after errors, which damage may cause.
type ends struct {
	pool      mpool.Mpool
	names     []string
	senders   []*queue.Sender
	receivers []*queue.Receiver
	messages  []queue.Message
	errs      []error
}

func (e *ends) ok(err error) bool {
	e.errs = append(e.errs, err)
	return err == nil
}

func (e *ends) note(_ any, err error) { e.ok(err) }

// openEnds opens both ends of each queue and of a new one, and a topic. It leaves messages in every state.
func openEnds(pool mpool.Mpool, stored storedQueues) *ends {
	e := &ends{pool: pool}
	for _, q := range append([]storedQueue{{Name: "new", Depth: 3}}, stored.Queues...) {
		e.names = append(e.names, q.Name)
		if s, err := queue.OpenSender(pool, q.Name, queue.Options{Depth: q.Depth}); e.ok(err) {
			e.senders = append(e.senders, s)
		}
		if r, err := queue.OpenReceiver(pool, q.Name, queue.Options{}); e.ok(err) {
			e.receivers = append(e.receivers, r)
		}
	}
	if s, err := queue.OpenTopic(pool, "events"); e.ok(err) {
		e.senders = append(e.senders, s)
	}
	e.send(3)
	e.receive(2)
	for i := 0; i < len(e.messages); i += 2 {
		e.ok(e.messages[i].Nack())
	}
	return e
}

func (e *ends) send(each int) {
	for _, s := range e.senders {
		for range each {
			if b, err := e.pool.Alloc(100, 0); e.ok(err) && !e.ok(s.TrySend(b, []byte("header"))) {
				e.ok(e.pool.Free(b))
			}
		}
	}
}

func (e *ends) receive(each int) {
	for _, r := range e.receivers {
		for range each {
			if m, err := r.TryReceive(); e.ok(err) {
				e.keep(m)
			}
		}
	}
}

func (e *ends) keep(m queue.Message) {
	if !e.ok(checkInside(e.pool, m.Buffer)) {
		return
	}
	clear(m.Buffer.Bytes())
	e.messages = append(e.messages, m)
}

// exercise calls everything, and closes the ends.
func (e *ends) exercise() error {
	e.note(queue.List(e.pool))
	e.note(queue.Unrouted(e.pool))
	e.receive(3)
	e.send(6)
	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	for _, s := range e.senders {
		e.note(s.Receivers())
		if b, err := s.Alloc(ctx, fixtureSize/4); e.ok(err) && !e.ok(s.Send(ctx, b, nil)) {
			e.ok(e.pool.Free(b))
		}
	}
	for _, r := range e.receivers {
		e.note(r.Senders())
		if m, err := r.Receive(ctx); e.ok(err) {
			e.keep(m)
		}
	}
	for i, m := range e.messages {
		switch i % 4 {
		case 0:
			e.ok(m.Nack())
		case 1:
			e.note(mpool.Share(e.pool, m.Buffer))
		case 2:
			if len(e.senders) > 0 {
				e.ok(e.senders[i%len(e.senders)].TrySend(m.Buffer, nil))
			}
			fallthrough
		default:
			e.ok(m.Ack())
		}
	}
	e.receive(8)
	e.send(2)
	e.note(queue.Purge(e.pool, e.names[1]))
	for _, s := range e.senders {
		e.ok(s.Close())
	}
	for _, r := range e.receivers[:len(e.receivers)/2] { // Finalize ends the others
		e.ok(r.Close())
	}
	for _, name := range e.names[1:] {
		e.ok(queue.Delete(e.pool, name))
	}
	for _, m := range e.messages {
		e.ok(e.pool.Free(m.Buffer))
	}
	return errors.Join(e.errs...)
}

// scribble changes a few words of the queues' area, and says how. It chooses a kind of word first, since there are far more of some.
func scribble(t *testing.T, options sm.Options, random *rand.Rand) (how string) {
	t.Helper()
	path := fixturePath(options.Dir, "meta")
	file := must(os.OpenFile(path, os.O_RDWR, 0))
	defer func() { testenv.Must(t, file.Close()) }()
	word := func(at uintptr) uint64 {
		var b [8]byte
		must(file.ReadAt(b[:], int64(queueAreaAt())+int64(at)))
		return binary.LittleEndian.Uint64(b[:])
	}
	var a *format.QueueArea
	pick := func(count uint64) uintptr { return uintptr(random.Uint64N(max(count, 1))) }
	queues, endpoints, chunks := word(8), word(16), word(24)
	cell := func() uintptr { // of those in use, if it finds one
		for tries := 0; ; tries++ {
			at := unsafe.Offsetof(a.Chunk) + pick(chunks)*unsafe.Sizeof(a.Chunk[0]) + pick(6)*unsafe.Sizeof(format.Message{})
			if word(at) != 0 || tries == 20 {
				return at
			}
		}
	}
	places := []func() uintptr{
		func() uintptr { return pick(4) * 8 },
		func() uintptr { return pick(25) * 8 },
		func() uintptr { return unsafe.Offsetof(a.Owners) + pick(chunks+1)*8 },
		func() uintptr { return unsafe.Offsetof(a.Owners) + unsafe.Sizeof(a.Owners) + pick(3*8)*8 }, // scratch cells
		func() uintptr { return unsafe.Offsetof(a.Queue) + pick(queues)*unsafe.Sizeof(a.Queue[0]) + pick(7)*8 },
		func() uintptr {
			return unsafe.Offsetof(a.Queue) + pick(queues)*unsafe.Sizeof(a.Queue[0]) + 128 + pick(2)*256
		}, // names
		func() uintptr {
			return unsafe.Offsetof(a.Endpoint) + pick(endpoints)*unsafe.Sizeof(a.Endpoint[0]) + pick(6)*8
		},
		func() uintptr { return unsafe.Offsetof(a.Endpoint) + pick(endpoints*24)*8 },
		cell,
		func() uintptr { return cell() + pick(8)*8 },
		func() uintptr { return cell() + pick(8)*8 },
	}
	for range 1 << random.IntN(5) {
		place := places[random.IntN(len(places))]
		at := place()
		old := word(at)
		values := [...]uint64{
			0, ^uint64(0), random.Uint64(), random.Uint64N(12), old + 1, old - 1, old ^ 1<<random.IntN(64), old ^ 1<<random.IntN(12),
			old&^15 | random.Uint64N(16), word(place()),
		}
		value := values[random.IntN(len(values))]
		must(file.WriteAt(binary.LittleEndian.AppendUint64(nil, value), int64(queueAreaAt())+int64(at)))
		how += fmt.Sprintf(" %#x to %#x at %d;", old, value, at)
	}
	return how
}

func FuzzNoDamageToTheQueuesMakesAPeerFaultOrLoop(f *testing.F) {
	sound := loadFixtures(f)[format.Version-1]
	seeds := uint64(150)
	if testenv.Quick() {
		seeds = 50
	}
	for seed := range seeds {
		f.Add(seed, seed%2 == 0)
	}
	f.Fuzz(func(t *testing.T, seed uint64, whileOpen bool) {
		options := sound.unpack(t)
		var early *ends
		if whileOpen {
			early = openEnds(must(sm.Open(options)), sound.queues)
		}
		how := scribble(t, options, rand.New(rand.NewPCG(seed, 1)))
		t.Log("changed", how)
		// A goroutine that loops cannot be failed in any gentler way.
		defer time.AfterFunc(time.Minute, func() { panic("a peer loops after the change of" + how) }).Stop()
		inspect := func() {
			// Inspect reports a panic as ErrCorrupt, and damage as problems.
			if _, err := shmfile.Inspect(options.Dir, fixtureName, true); err != nil {
				t.Errorf("the checker failed: %v", err)
			}
		}
		inspect()
		var errs []error
		if whileOpen {
			late := openEnds(early.pool, sound.queues)
			errs = append(errs, early.exercise(), late.exercise(), early.pool.Finalize())
		}
		if pool, err := sm.Open(options); err == nil {
			errs = append(errs, openEnds(pool, sound.queues).exercise(), exercise(pool, nil))
		} else if !errors.Is(err, mpool.ErrCorrupt) && !errors.Is(err, mpool.ErrNoMemory) {
			t.Errorf("Open failed with %v", err)
		}
		if inspect(); errors.Is(errors.Join(errs...), errOutside) {
			t.Error(errOutside)
		}
	})
}

func TestDamageThatWouldLeadOutOfBoundsIsErrCorrupt(t *testing.T) {
	var a *format.QueueArea
	for name, damage := range map[string]struct {
		at    uintptr
		value uint64
	}{
		"a message that is longer than its block": {unsafe.Offsetof(a.Chunk) + 4*unsafe.Sizeof(a.Chunk[0]) + unsafe.Offsetof(format.Message{}.Lengths), 5000},
		"a receiver's endpoint that seems unused": {unsafe.Offsetof(a.Endpoint), 0},
	} {
		t.Run(name, func(t *testing.T) {
			options := sm.Options{Name: fixtureName, Dir: t.TempDir(), Size: fixtureSize, MaxSize: fixtureMaxSize}
			pool := open(t, options)
			r := must(queue.OpenReceiver(pool, "jobs", queue.Options{}))
			for i := range 2 {
				s := must(queue.OpenSender(pool, "jobs", queue.Options{}))
				for range 4 {
					testenv.Must(t, s.TrySend(must(pool.Alloc(100, 0)), nil))
				}
				if i == 0 {
					file := must(os.OpenFile(fixturePath(options.Dir, "meta"), os.O_WRONLY, 0))
					must(file.WriteAt(binary.LittleEndian.AppendUint64(nil, damage.value), int64(queueAreaAt())+int64(damage.at)))
					testenv.Must(t, file.Close())
				}
			}
			m, err := r.TryReceive()
			for ; err == nil; m, err = r.TryReceive() {
				testenv.Must(t, m.Ack())
			}
			testenv.WantError(t, err, mpool.ErrCorrupt, `"jobs"`)
			testenv.Must(t, queue.Delete(pool, "jobs"))
		})
	}
}

func TestQueuesThatWereCutShortAreAnError(t *testing.T) {
	sound := loadFixtures(t)[format.Version-1]
	for _, length := range []int64{int64(queueAreaAt()), int64(queueAreaAt() + format.QueueAreaFixed), sound.queues.MetaLength - 1} {
		options := sound.unpack(t)
		testenv.Must(t, os.Truncate(fixturePath(options.Dir, "meta"), length))
		_, err := sm.Open(options)
		testenv.WantError(t, err, mpool.ErrCorrupt, "was cut")
		_, err = shmfile.Inspect(options.Dir, fixtureName, true)
		testenv.WantError(t, err, mpool.ErrCorrupt, "was cut")
		if got := must(os.Stat(fixturePath(options.Dir, "meta"))).Size(); got != length {
			t.Errorf("a file of %d bytes now has %d", length, got)
		}
		testenv.Must(t, shmfile.Remove(options.Dir, fixtureName, true, false))
	}
}

func TestAQueueOpensOnAFullFileSystemOnceThereIsRoomAndThenNeedsNoMore(t *testing.T) {
	testenv.WithPrivateMounts(t, func() {
		options := sm.Options{Name: fixtureName, Dir: smallTmpfs(t), Size: fixtureSize, MaxSize: fixtureMaxSize}
		pool, other := open(t, options), open(t, options)
		ballast := fill(t, options.Dir)
		var s *queue.Sender
		var r *queue.Receiver
		refusals := 0
		for ; r == nil; refusals++ {
			var err error
			if s == nil {
				s, err = queue.OpenSender(pool, "jobs", queue.Options{})
			}
			if err == nil {
				r, err = queue.OpenReceiver(other, "jobs", queue.Options{})
			}
			if err != nil {
				testenv.WantError(t, err, mpool.ErrNoMemory)
				wantSound(t, options)
				must(queue.List(other))
				testenv.Must(t, os.Truncate(ballast, must(os.Stat(ballast)).Size()-int64(os.Getpagesize())))
			}
		}
		if refusals < 5 {
			t.Fatalf("there was room after %d pages", refusals)
		}
		for range queue.MaxUnacknowledged {
			testenv.Must(t, s.TrySend(mpool.Buffer{}, make([]byte, queue.MaxHeader)))
			must(r.TryReceive())
		}
		testenv.Must(t, errors.Join(r.Close(), queue.Delete(pool, "jobs")))
		wantSound(t, options)
	})
}
