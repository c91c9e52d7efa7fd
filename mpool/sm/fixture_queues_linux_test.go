package sm_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
)

// storedQueues is queues.json.
type storedQueues struct {
	MetaLength int64         `json:"meta_length"`
	Unrouted   int64         `json:"unrouted"`
	Queues     []storedQueue `json:"queues"`
}

type storedQueue struct {
	Name          string          `json:"name"`
	Topic         string          `json:"topic"`
	Depth         int             `json:"depth"`
	DropOldest    bool            `json:"drop_oldest"`
	MaxDeliveries int             `json:"max_deliveries"`
	Drops         int64           `json:"drops"`
	Messages      []storedMessage `json:"messages"`
}

func (q storedQueue) options() queue.Options {
	return queue.Options{Topic: q.Topic, Depth: q.Depth, DropOldest: q.DropOldest, MaxDeliveries: q.MaxDeliveries}
}

// A storedMessage's buffer is filled with the first byte of its header.
type storedMessage struct {
	Header   string `json:"header"`
	Size     int    `json:"size"`
	Delivery int    `json:"delivery"`
}

func (m storedMessage) content() []byte { return bytes.Repeat([]byte{m.Header[0]}, m.Size) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// populateQueues returns what a peer will find once both of these have been killed, and the producer's hold on one message's block.
func populateQueues(t *testing.T, producer, consumer mpool.Mpool) (_ []storedQueue, held mpool.Buffer) {
	t.Helper()
	send := func(s *queue.Sender, header string, size int) storedMessage {
		m := storedMessage{header, size, 1}
		b := must(producer.Alloc(size, 0))
		if copy(b.Bytes(), m.content()); header == "shared" {
			held = must(mpool.Import(producer, must(mpool.Share(producer, b))))
		}
		testenv.Must(t, s.TrySend(b, []byte(header)))
		return m
	}
	jobs := storedQueue{Name: "jobs", Depth: 5, MaxDeliveries: 3}
	left := storedQueue{Name: "left", Topic: "events", Depth: 1, DropOldest: true, Drops: 1}
	right := storedQueue{Name: "right", Topic: "events", Depth: 4, MaxDeliveries: 1}

	s := must(queue.OpenSender(producer, jobs.Name, jobs.options()))
	received := send(s, "received", 1000)
	received.Delivery += must(must(queue.OpenReceiver(consumer, jobs.Name, queue.Options{})).TryReceive()).Delivery
	jobs.Messages = []storedMessage{send(s, "only", 100), send(s, "shared", 1000), send(s, "large", 70_000), send(s, "no block", 0), received}

	topic := must(queue.OpenTopic(producer, left.Topic))
	send(topic, "unrouted", 100)
	testenv.Must(t, must(queue.OpenReceiver(consumer, left.Name, left.options())).Close())
	send(topic, "dropped", 100)
	testenv.Must(t, must(queue.OpenSender(consumer, right.Name, right.options())).Close())
	left.Messages = []storedMessage{send(topic, "event", 5000)}
	right.Messages = left.Messages

	must(queue.OpenSender(consumer, "reply", queue.Options{Transient: true, Depth: 1}))
	send(must(queue.OpenSender(producer, "reply", queue.Options{})), "transient", 100)
	return []storedQueue{jobs, left, right}, held
}

// drain wants these queues and no others, and acknowledges their messages.
func (stored storedQueues) drain(t *testing.T, pool mpool.Mpool) {
	t.Helper()
	same := func(got queue.Stats, want storedQueue) bool {
		return got.Name == want.Name && got.Options == want.options() && got.Drops == want.Drops && got.Waiting == int64(len(want.Messages))
	}
	if got, unrouted := must(queue.List(pool)), must(queue.Unrouted(pool)); !slices.EqualFunc(got, stored.Queues, same) || unrouted != stored.Unrouted {
		t.Fatalf("the queues are %+v with %d messages unrouted, want %+v", got, unrouted, stored)
	}
	for _, q := range stored.Queues {
		r := must(queue.OpenReceiver(pool, q.Name, queue.Options{AttachOnly: true}))
		for _, want := range q.Messages {
			m := must(r.TryReceive())
			if string(m.Header) != want.Header || m.Delivery != want.Delivery || !bytes.Equal(m.Buffer.Bytes(), want.content()) {
				t.Errorf("queue %s gave %q for time %d, with %.20q, want %+v", q.Name, m.Header, m.Delivery, m.Buffer.Bytes(), want)
			}
			testenv.Must(t, m.Ack())
		}
		_, err := r.TryReceive()
		testenv.WantError(t, err, queue.ErrEmpty)
		testenv.Must(t, r.Close())
	}
}
