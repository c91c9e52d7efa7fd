package ingest

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	clientCount = 6
	maxBody     = 1 << 20
)

// clients post bodies as fast as the service takes them.
type clients struct {
	text, encoded []byte // each body is a part of text
	next, refused atomic.Uint64
	stop          func()

	mu       sync.Mutex
	accepted []uint64
}

func startClients(t *testing.T) *clients {
	c := &clients{text: make([]byte, 2*maxBody)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(c.text)
	c.encoded = hex.AppendEncode(nil, c.text)
	client := &http.Client{Timeout: patience, Transport: &http.Transport{
		MaxIdleConnsPerHost: clientCount,
		DialContext:         func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socketFile) },
	}}
	var stopped atomic.Bool
	var running sync.WaitGroup
	for range clientCount {
		running.Go(func() {
			for !stopped.Load() {
				c.post(t, client, c.next.Add(1))
			}
		})
	}
	c.stop = func() {
		stopped.Store(true)
		running.Wait()
		client.CloseIdleConnections()
	}
	t.Cleanup(c.stop)
	return c
}

// extent places a body in the text. Its size is up to maxBody, with each power of two from 1 KiB as likely as another.
func extent(id uint64) (from, to int) {
	random := rand.New(rand.NewPCG(id, 0))
	from = random.IntN(maxBody)
	return from, from + 1 + random.IntN(maxBody>>random.IntN(11))
}

func (c *clients) want(id uint64) record {
	from, to := extent(id)
	return recordOf(id, c.encoded[2*from:2*to])
}

func (c *clients) post(t *testing.T, client *http.Client, id uint64) {
	from, to := extent(id)
	response, err := client.Post(fmt.Sprintf("http://localhost/%016x", id), "", bytes.NewReader(c.text[from:to]))
	if err != nil {
		time.Sleep(5 * time.Millisecond) // The server is down, or has refused a body without reading it.
		return
	}
	defer func() { _ = response.Body.Close() }()
	switch text, _ := io.ReadAll(response.Body); response.StatusCode {
	case http.StatusAccepted:
		c.mu.Lock()
		defer c.mu.Unlock()
		c.accepted = append(c.accepted, id)
	case http.StatusServiceUnavailable:
		c.refused.Add(1)
	case http.StatusRequestTimeout: // The machine is busy.
	default:
		t.Errorf("body %d: %s: %s", id, response.Status, text)
	}
}

func (c *clients) acceptedSoFar() []uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.accepted)
}
