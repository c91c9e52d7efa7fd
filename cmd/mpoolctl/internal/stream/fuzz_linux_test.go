package stream

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"strings"
	"testing"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

func FuzzTheConsumerHashesOnlyWhatItWasSentAndKeepsNothing(f *testing.F) {
	for _, seed := range []string{`{"Handle":"@","Length":5}`, `{"Handle":"@","Length":-1}`, `{"Handle":"@","Length":1e9}`, `{"Handle":"@"}{"Handle":"@"}`, "null", ""} {
		f.Add(seed)
	}
	pool, err := sm.Open(sm.Options{Dir: f.TempDir(), Name: "stream", Size: 1 << 20})
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() {
		if err := pool.Finalize(); err != nil {
			f.Error(err)
		}
	})
	f.Fuzz(func(t *testing.T, text string) {
		b, err := pool.Alloc(minChunk, 0)
		if err != nil {
			t.Fatal(err)
		}
		chunk := bytes.Repeat([]byte{7}, minChunk)
		copy(b.Bytes(), chunk)
		h, err := mpool.Transfer(pool, b)
		if err != nil {
			t.Fatal(err)
		}
		requests := strings.ReplaceAll(text, "@", h.String())
		var replies bytes.Buffer
		served := Serve(pool, strings.NewReader(requests), &replies)
		p := &process{pool: pool, unanswered: make(chan mpool.Handle, 1)}
		p.unanswered <- h
		p.cancelTransfer(h)
		if err := p.readReplies(&replies); (err == nil) != (served == nil) {
			t.Fatalf("the consumer ended with %v, and the producer saw %v", served, err)
		}
		var r request
		_ = json.Unmarshal([]byte(requests), &r) // no request at all is one of no bytes
		if served == nil && p.digest != sha256.Sum256(chunk[:r.Length]) {
			t.Errorf("the digest is not that of %d bytes", r.Length)
		}
		if stats, err := mpool.StatsOf(pool); err != nil || stats.LiveBuffers != 0 {
			t.Errorf("left %+v, %v", stats, err)
		}
	})
}

func FuzzRepliesEndInADigestOnlyIfEachWasAskedFor(f *testing.F) {
	f.Add("{}\n{}\n{\"Digest\":[1,2]}", uint8(2))
	f.Add("{}\n{}\n{\"Digest\":[1,2]}", uint8(1))
	f.Fuzz(func(t *testing.T, text string, sent uint8) {
		p := &process{unanswered: make(chan mpool.Handle, sent)}
		for range sent {
			p.unanswered <- mpool.Handle{}
		}
		if p.readReplies(strings.NewReader(text)) != nil {
			if p.digest != (Digest{}) {
				t.Errorf("a failed stream has the digest %x", p.digest)
			}
			return
		}
		var last reply
		decoder := json.NewDecoder(strings.NewReader(text))
		for range int(sent) - len(p.unanswered) + 1 {
			last = reply{}
			if err := decoder.Decode(&last); err != nil {
				t.Fatalf("more requests were settled than answered: %v", err)
			}
		}
		if last.Digest == nil || *last.Digest != p.digest {
			t.Errorf("the digest %x is not the one after the last answer", p.digest)
		}
	})
}
