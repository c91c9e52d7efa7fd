package inference

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
)

const smallest, largest = 100_000 / 4, 25_000_000 / 4 // in elements

// A corpus is random elements, of which each request is a stretch.
type corpus struct {
	all, positive []byte
	before        []int32 // for each element, how many positive ones precede it
}

func newCorpus(r *rand.Rand) *corpus {
	c := &corpus{before: []int32{0}}
	for range largest + 1<<20 {
		x := r.Float32() - 0.75
		c.all = binary.LittleEndian.AppendUint32(c.all, math.Float32bits(x))
		if x > 0 {
			c.positive = binary.LittleEndian.AppendUint32(c.positive, math.Float32bits(x))
		}
		c.before = append(c.before, int32(len(c.positive)/4))
	}
	return c
}

// pick returns a tensor and its answer. Small ones are the most common, and some have each extreme size.
func (c *corpus) pick(r *rand.Rand) (tensor, answer []byte) {
	n := min(max(int(smallest*math.Pow(largest/smallest, 1.1*r.Float64()-0.05)), smallest), largest)
	i := r.IntN(len(c.before) - n)
	return c.all[4*i : 4*(i+n)], c.positive[4*c.before[i] : 4*c.before[i+n]]
}

// clients post to one process of the server, each one request after another.
type clients struct {
	http.Client
	url     string
	answers [4]atomic.Int64
	done    sync.WaitGroup

	mu      sync.Mutex
	stopped bool        // no request begins, and no connection: the port may soon be another program's
	doomed  atomic.Bool // the server is being killed, so a request may go unanswered
}

var errStopped = errors.New("the clients have stopped")

func startClients(t *testing.T, address string, c *corpus, seed uint64) *clients {
	cs := &clients{url: "http://" + address}
	cs.Timeout, cs.Transport = patience, &http.Transport{DialContext: cs.dial, MaxIdleConnsPerHost: len(cs.answers)}
	for i := range cs.answers {
		r := rand.New(rand.NewPCG(seed, uint64(i)))
		cs.done.Go(func() {
			for !cs.hasStopped() {
				tensor, want := c.pick(r)
				status, got, err := cs.post(tensor)
				switch {
				case err != nil && (cs.doomed.Load() || errors.Is(err, errStopped)):
				case err != nil:
					t.Errorf("a living server did not answer %d bytes: %v", len(tensor), err)
				case status != http.StatusOK || !bytes.Equal(got, want):
					t.Errorf("%d bytes got status %d and %d bytes, %.100q, want %d bytes", len(tensor), status, len(got), got, len(want))
				default:
					cs.answers[i].Add(1)
					continue
				}
				return
			}
		})
	}
	return cs
}

func (cs *clients) dial(ctx context.Context, network, address string) (net.Conn, error) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.stopped {
		return nil, errStopped
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

func (cs *clients) post(tensor []byte) (status int, body []byte, err error) {
	response, err := cs.Post(cs.url, "application/octet-stream", bytes.NewReader(tensor))
	if err != nil {
		return 0, nil, err
	}
	body, err = io.ReadAll(response.Body)
	return response.StatusCode, body, errors.Join(err, response.Body.Close())
}

func (cs *clients) stop() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.stopped = true
}

func (cs *clients) hasStopped() bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.stopped
}

// awaitAnswers waits for the requests that are under way. Others follow them.
func (cs *clients) awaitAnswers(t *testing.T) {
	var before [len(cs.answers)]int64
	for i := range before {
		before[i] = cs.answers[i].Load()
	}
	for i := range before {
		await(t, "an answer", func() bool { return cs.answers[i].Load() > before[i] })
	}
}

// wait returns the number of right answers, once the clients have ended.
func (cs *clients) wait() (answers int64) {
	cs.done.Wait()
	cs.CloseIdleConnections()
	for i := range cs.answers {
		answers += cs.answers[i].Load()
	}
	return answers
}
