//go:build linux && cgo && mcapool_library

package main

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/mpool/store"
)

// An entry is a function of the library, and the kinds of its arguments: see [caller.argument].
type entry struct {
	name      string
	function  any
	arguments string
}

var entries = []entry{
	{"open", go_open, "segment parameters >pool"},
	{"open_config", go_open_config, "path text >pool"},
	{"inherit", go_inherit, ">pool"},
	{"finalize", go_finalize, "pool"},
	{"resize", go_resize, "pool size"},
	{"stats_of", go_stats_of, "pool >structure sizeof"},
	{"alloc", go_alloc, "pool size align timeout >buffer"},
	{"realloc", go_realloc, "pool *buffer size"},
	{"free", go_free, "*buffer"},
	{"register", go_register, "pool memory pages number >registration"},
	{"deregister", go_deregister, "registration"},
	{"share", go_share, "*buffer >handle"},
	{"transfer", go_transfer, "*buffer >handle"},
	{"import", go_import, "pool handle >buffer"},
	{"open_sender", go_open_sender, "pool text options sizeof >sender"},
	{"open_receiver", go_open_receiver, "pool text options sizeof >receiver"},
	{"open_topic", go_open_topic, "pool text >sender"},
	{"sender_alloc", go_sender_alloc, "sender size timeout >buffer"},
	{"send", go_send, "sender *buffer text length timeout"},
	{"sender_receivers", go_sender_receivers, "sender >count"},
	{"sender_close", go_sender_close, "sender"},
	{"receive", go_receive, "receiver timeout >message"},
	{"ack", go_ack, "*message"},
	{"nack", go_nack, "*message"},
	{"receiver_fd", go_receiver_fd, "receiver >count"},
	{"receiver_senders", go_receiver_senders, "receiver >count"},
	{"receiver_close", go_receiver_close, "receiver"},
	{"purge_queue", go_purge_queue, "pool text >count"},
	{"delete_queue", go_delete_queue, "pool text"},
	{"store_put", go_store_put, "pool text length *buffer text length"},
	{"store_get", go_store_get, "pool text length >buffer >header"},
	{"store_delete", go_store_delete, "pool text length"},
	{"store_get_or_load", go_store_get_or_load, "pool text length timeout >buffer >header >load"},
	{"load_finish", go_load_finish, "load *buffer text length"},
	{"load_abandon", go_load_abandon, "load"},
	{"store_list", go_store_list, "pool text length >cursor"},
	{"list_queues", go_list_queues, "pool >cursor"},
	{"cursor_next_entry", go_cursor_next_entry, "cursor >structure sizeof"},
	{"cursor_next_queue", go_cursor_next_queue, "cursor >structure sizeof"},
	{"cursor_close", go_cursor_close, "cursor"},
}

// The results that the checks tell apart. A test file cannot import C.
const succeeded, other, corrupt, forked = 0, 1, 8, 15

const segment, firstSize, lastSize = "fuzz", 1 << 20, 4 << 20

func entryNamed(name string) int {
	return slices.IndexFunc(entries, func(e entry) bool { return e.name == name })
}

func TestTheFuzzerCallsEveryFunction(t *testing.T) {
	source, err := os.ReadFile("entry.c")
	testenv.Must(t, err)
	defined := regexp.MustCompile(`(?m)^mcapool_result mcapool_(\w+)`).FindAllSubmatch(source, -1)
	for _, match := range defined {
		if entryNamed(string(match[1])) < 0 {
			t.Errorf("%s has no entry", match[1])
		}
	}
	if len(defined) != len(entries) {
		t.Errorf("%d functions have %d entries", len(defined), len(entries))
	}
}

// The input is a sequence of calls: a byte for the function, and one or more for each argument.
func FuzzNoCallsCrashHangOrLoseAnything(f *testing.F) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 20 {
		input := make([]byte, 600)
		for i := range input {
			input[i] = byte(random.IntN(256))
		}
		f.Add(input)
	}
	for _, variable := range os.Environ() { // they could lead open_config to any segment
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "MPOOL") {
			f.Setenv(name, "")
			testenv.Must(f, os.Unsetenv(name))
		}
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		dir, err := os.MkdirTemp(shmfile.DefaultDir, "mcapool-test-")
		testenv.Must(t, err)
		defer func() { testenv.Must(t, os.RemoveAll(dir)) }()
		observer, err := sm.Open(sm.Options{Name: segment, Dir: dir, Size: firstSize, MaxSize: lastSize, OnDemand: true, TransitTTL: 10 * time.Millisecond})
		testenv.Must(t, err)
		c := &caller{t: t, dir: dir, made: map[string][][]byte{}, held: map[uint64]uint32{}, written: map[uint32]bool{}}
		// A call that loops cannot be failed in any gentler way.
		defer time.AfterFunc(time.Minute, func() { panic("a call hangs") }).Stop()
		defer endAll()

		if failures := c.begin(); failures > 0 {
			t.Fatalf("%d sound calls failed", failures)
		}
		for c.input = input[:min(len(input), 2000)]; len(c.input) > 0; {
			if len(liveIDs(isPool)) == 0 {
				c.begin()
			}
			c.call(entries[c.next()%len(entries)])
		}
		endAll()
		if left := liveIDs(func(object) bool { return true }); len(left) > 0 {
			t.Errorf("the ids %x have outlived their pools", left)
		}
		wantNothingLeft(t, observer, dir)
	})
}

// A caller makes the calls that its input describes.
type caller struct {
	t     *testing.T
	dir   string
	input []byte

	made    map[string][][]byte // the structures that calls have filled in, by kind
	held    map[uint64]uint32   // the checksums of buffers, by id
	written map[uint32]bool     // all checksums

	// These are of the call in progress.
	pointees []*pointee
	length   int  // of the last text or structure
	patient  bool // it may wait for ever
}

// begin opens one thing of most kinds. Without input, each argument is a sound one.
func (c *caller) begin() (failures int) {
	defer func(input []byte) { c.input = input }(c.input)
	c.input = nil
	for name := range strings.FieldsSeq("open open_sender open_receiver store_get_or_load alloc store_put share send receive alloc store_list") {
		if c.call(entries[entryNamed(name)]) != succeeded {
			failures++
		}
	}
	return failures
}

func (c *caller) call(e entry) int64 {
	function := reflect.ValueOf(e.function)
	c.pointees, c.patient = nil, false
	var arguments []reflect.Value
	for i, kind := range strings.Fields(e.arguments) {
		arguments = append(arguments, c.argument(kind, function.Type().In(i)))
	}
	if e.name == "finalize" { // memory that is held then stays mapped for good
		id := arguments[0].Field(0).Uint()
		if p, err := pools.get(_Ctype_uint64_t(id)); err == nil {
			freeAll(p)
		}
	}
	result := c.invoke(function, arguments)
	c.t.Log(e.name, arguments, result)
	if result == other || result == corrupt || result < 0 || result >= forked {
		c.t.Fatalf("%s gave %d", e.name, result)
	}
	for _, p := range c.pointees {
		if !bytes.Equal(p.mem[p.size:], p.before[p.size:]) {
			c.t.Fatalf("%s wrote past the %d bytes of its %s", e.name, p.size, p.kind)
		}
		if ends := e.name == "free" || e.name == "ack"; result != succeeded && !ends && !bytes.Equal(p.mem, p.before) {
			c.t.Fatalf("%s gave %d, and changed its %s", e.name, result, p.kind)
		}
		if result == succeeded && (p.output || e.name == "realloc") {
			c.keep(p, strings.HasSuffix(e.name, "alloc"))
		}
	}
	maps.DeleteFunc(c.held, func(id uint64, sum uint32) bool {
		o, _, err := buffers.find(_Ctype_uint64_t(id), false)
		if err == nil && crc32.ChecksumIEEE(o.buffer.Bytes()) != sum {
			c.t.Fatalf("%s has changed buffer %#x", e.name, id)
		}
		return err != nil
	})
	return result
}

// invoke ends a wait that has no time-out by finalizing the pools.
func (c *caller) invoke(function reflect.Value, arguments []reflect.Value) int64 {
	if !c.patient {
		return function.Call(arguments)[0].Int()
	}
	done := make(chan int64)
	go func() { done <- function.Call(arguments)[0].Int() }()
	select {
	case result := <-done:
		return result
	case <-time.After(5 * time.Millisecond):
		endAll()
		return <-done
	}
}

// keep notes what a call has filled in. A new buffer gets contents, which any other must have had.
func (c *caller) keep(p *pointee, fresh bool) {
	c.made[p.kind] = append(c.made[p.kind], p.mem[:p.size])
	var b *_Ctype_mcapool_buffer
	switch at := unsafe.Pointer(&p.mem[0]); p.kind {
	case "buffer":
		b = (*_Ctype_mcapool_buffer)(at)
	case "message":
		b = &(*_Ctype_mcapool_message)(at).buffer
		c.made["buffer"] = append(c.made["buffer"], bytesOf(b))
	default:
		return
	}
	o, _, err := buffers.find(b.id, false)
	if err != nil { // it is empty, or its pool has just been finalized
		return
	}
	mem := o.buffer.Bytes()
	if b.data != unsafe.Pointer(&mem[0]) || int(b.size) != len(mem) {
		c.t.Fatalf("%+v is not the hold of its id", *b)
	}
	if fresh {
		for n := copy(mem, fmt.Sprint(len(c.written), " ")); n < len(mem); {
			n += copy(mem[n:], mem[:n])
		}
	}
	sum := crc32.ChecksumIEEE(mem)
	if !fresh && !c.written[sum] {
		c.t.Fatalf("nobody wrote the %d bytes that begin %.20q", len(mem), mem)
	}
	c.held[uint64(b.id)], c.written[sum] = sum, true
}

func liveIDs(match func(object) bool) (ids []_Ctype_uint64_t) {
	table.Lock()
	defer table.Unlock()
	for i, s := range table.slots {
		if s.pool != nil && match(s.object) {
			ids = append(ids, _Ctype_uint64_t(s.serial)<<serialShift|_Ctype_uint64_t(i))
		}
	}
	return ids
}

func isPool(o object) bool { return o.value == o.pool }

func freeAll(p *pool) {
	for _, id := range liveIDs(func(o object) bool { return o.pool == p && o.value == isBuffer{} }) {
		go_free(&_Ctype_mcapool_buffer{id: id})
	}
}

func endAll() {
	for _, id := range liveIDs(isPool) {
		p, _ := pools.get(id)
		freeAll(p)
		go_finalize(_Ctype_mcapool_pool{id: id})
	}
}

func wantNothingLeft(t *testing.T, observer mpool.Mpool, dir string) {
	names, err := store.Open(observer)
	testenv.Must(t, err)
	stored, err := names.List("")
	for _, e := range stored {
		err = errors.Join(err, names.Delete(e.Name))
	}
	queues, listErr := queue.List(observer)
	for _, q := range queues {
		err = errors.Join(err, queue.Delete(observer, q.Name))
	}
	stats, statsErr := mpool.StatsOf(observer)
	report, checkErr := shmfile.Inspect(dir, segment, true)
	testenv.Must(t, errors.Join(err, listErr, statsErr, checkErr, observer.Finalize()))
	if stats.Peers != 1 || stats.LiveBuffers != stats.TransitBuffers || len(report.Problems) > 0 {
		t.Errorf("the pool is left with %+v, and the problems %q", stats, report.Problems)
	}
	if left, err := shmfile.List(dir); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v (error: %v)", left, err)
	}
}
