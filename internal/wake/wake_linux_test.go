package wake

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcapool/mcapool/internal/format"
)

const hang = 30 * time.Second

func attached(t *testing.T) (*Waker, *format.Cell) {
	w, word := new(Waker), new(format.Cell)
	w.Attach(word)
	t.Cleanup(w.Detach)
	return w, word
}

func TestEveryListenerSeesAWakeUpOnce(t *testing.T) {
	w, word := attached(t)
	listeners := []*Listener{w.Listen(), w.Listen()}
	for name, wake := range map[string]func(){"Wake": w.Wake, "Peer": func() { Peer(word) }} {
		wake()
		for _, l := range listeners {
			if first, second := l.Sleep(hang, nil), l.Sleep(0, nil); !first || second {
				t.Errorf("after %s, Sleep returned %v and then %v", name, first, second)
			}
		}
	}
}

func TestTwoPeersMissNoWakeUp(t *testing.T) {
	a, wordA := attached(t)
	b, wordB := attached(t)
	const rounds = 2000
	answering := b.Listen()
	go func() {
		for range rounds {
			answering.Sleep(hang, nil)
			Peer(wordA)
		}
	}()
	for i := range rounds {
		l := a.Listen() // so that the thread ends and starts again
		began := time.Now()
		Peer(wordB)
		if l.Sleep(hang, nil); time.Since(began) >= hang {
			t.Fatalf("round %d ended by a time-out", i)
		}
		l.Close()
	}
}

func TestTheThreadEndsWithTheLastListener(t *testing.T) {
	w, _ := attached(t)
	l := w.Listen()
	w.mu.Lock()
	thread := w.thread
	w.mu.Unlock()
	l.Close()
	select {
	case <-thread:
	case <-time.After(hang):
		t.Error("the thread is still there")
	}
}

func TestAListenerInABubbleSleepsOnItsClock(t *testing.T) {
	w, word := attached(t)
	synctest.Test(t, func(t *testing.T) {
		l, began := w.Listen(), time.Now()
		defer l.Close()
		time.AfterFunc(90*time.Minute, func() { Peer(word) })
		if l.Sleep(time.Hour, nil) || !l.Sleep(time.Hour, nil) || time.Since(began) != 90*time.Minute {
			t.Errorf("the second sleep ended after %v, or the wrong one was woken", time.Since(began))
		}
	})
}
