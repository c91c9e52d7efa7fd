// Package wake puts goroutines to sleep until another goroutine or process wakes them.
// It does not know what they wait for: all the listeners of a [Waker] wake, and each
// looks for its own thing.
//
// A peer of a segment has a wake word there, which others advance. While the peer has
// listeners, one thread sleeps on that futex for all of them.
//
// A listener in a bubble of testing/synctest is durably blocked while it sleeps. So
// only its own bubble can wake it, and it notices other wake-ups when its time is up.
package wake

import (
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/proc"
	"github.com/mcapool/mcapool/internal/sys"
)

// A Waker wakes the listeners of one pool. Its zero value has no wake word.
type Waker struct {
	mu        sync.Mutex
	wakes     uint64 // from this process
	word      *format.Cell
	listeners listeners     // those in no bubble
	thread    chan struct{} // closed when the thread has ended; nil if there is none
}

// Attach lets other peers wake w through word, which must stay mapped until Detach.
// It comes before any Listen.
func (w *Waker) Attach(word *format.Cell) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.word = word
}

// Detach returns once nothing uses the wake word.
func (w *Waker) Detach() {
	w.mu.Lock()
	thread := w.thread
	w.interruptThread()
	if w.word != nil {
		w.wakes += w.word.Load()
		w.word = nil
	}
	w.mu.Unlock()
	if thread != nil {
		<-thread
	}
}

// Wake wakes w's listeners.
func (w *Waker) Wake() {
	w.mu.Lock()
	w.wakes++
	w.listeners.signal()
	w.mu.Unlock()
	signalBubble()
}

// Peer wakes the listeners of the peer that has the wake word.
func Peer(word *format.Cell) {
	word.Advance()
	sys.FutexWake(futex(word))
	signalBubble()
}

// futex is the word's low half, on the little-endian machines that the format is for.
func futex(word *format.Cell) uintptr { return uintptr(unsafe.Pointer(word)) }

// count changes at each wake-up. The caller holds w.mu.
func (w *Waker) count() uint64 {
	if w.word == nil {
		return w.wakes
	}
	return w.wakes + w.word.Load()
}

// runThread passes other peers' wake-ups on, for as long as there are listeners.
func (w *Waker) runThread() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.word != nil && len(w.listeners) > 0 {
		addr, seen := futex(w.word), uint32(w.word.Load())
		w.listeners.signal()
		w.mu.Unlock()
		sys.FutexWait(addr, seen, time.Minute) // a file that was cut short delivers no wake-up
		w.mu.Lock()
	}
	close(w.thread)
	w.thread = nil
}

// interruptThread has the thread look whether it is still needed. The caller holds w.mu.
func (w *Waker) interruptThread() {
	if w.thread != nil && w.word != nil {
		w.word.Count()
		w.wakes-- // this is no wake-up
		sys.FutexWake(futex(w.word))
	}
}

// A Listener belongs to one goroutine, and misses no wake-up between Listen and Close.
type Listener struct {
	waker  *Waker
	bubble proc.Bubble
	signal chan struct{} // says to look at the count
	seen   uint64
}

// Listen comes before the caller's look for what it will wait for.
func (w *Waker) Listen() *Listener {
	l := &Listener{waker: w, bubble: proc.CurrentBubble(), signal: make(chan struct{}, 1)}
	w.mu.Lock()
	defer w.mu.Unlock()
	l.seen = w.count()
	if l.bubble != 0 {
		bubbled.add(l)
		return l
	}
	w.listeners.add(l)
	if w.word != nil && w.thread == nil {
		w.thread = make(chan struct{})
		go w.runThread()
	}
	return l
}

// Close ends the listening.
func (l *Listener) Close() {
	if l.bubble != 0 {
		bubbled.remove(l)
		return
	}
	w := l.waker
	w.mu.Lock()
	defer w.mu.Unlock()
	if delete(w.listeners, l); len(w.listeners) == 0 {
		w.interruptThread()
	}
}

// Sleep waits for a wake-up, the timeout or a receive from interrupt. It reports whether
// there has been a wake-up since it last returned.
func (l *Listener) Sleep(timeout time.Duration, interrupt <-chan struct{}) bool {
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	for !l.woken() {
		select {
		case <-l.signal:
		case <-timer.C:
			return l.woken()
		case <-interrupt:
			return l.woken()
		}
	}
	return true
}

// A bubble's clock runs as fast as a listener polls, and a test may wait for hours on
// it, so the polls there get ever rarer. But that clock ends after 262 years, and the runtime
// then crashes. So the longest polls also take a pause on the machine's clock, and
// the end is then further off than the ten minutes that go test allows.
const (
	longestBubblePoll = 24 * time.Hour
	bubblePause       = 10 * time.Millisecond
)

// Poll is Sleep for a caller that looks again after each interval, and has been waiting since then.
func (l *Listener) Poll(interval time.Duration, since time.Time, interrupt <-chan struct{}) bool {
	if l.bubble == 0 {
		return l.Sleep(interval, interrupt)
	}
	start := time.Now()
	woken := l.Sleep(max(interval, min(start.Sub(since)/4, longestBubblePoll)), interrupt)
	if !woken && time.Since(start) >= longestBubblePoll {
		proc.Sleep(bubblePause)
	}
	return woken
}

func (l *Listener) woken() bool {
	l.waker.mu.Lock()
	defer l.waker.mu.Unlock()
	before := l.seen
	l.seen = l.waker.count()
	return l.seen != before
}

type listeners map[*Listener]struct{}

func (s *listeners) add(l *Listener) {
	if *s == nil {
		*s = listeners{}
	}
	(*s)[l] = struct{}{}
}

func (s *listeners) signal() {
	for l := range *s {
		l.notify()
	}
}

func (l *Listener) notify() {
	select {
	case l.signal <- struct{}{}:
	default:
	}
}

// bubbled has the listeners in bubbles, of all pools: one peer of a segment may wake
// another in its own bubble, and the futex cannot carry that.
var bubbled bubbledListeners

type bubbledListeners struct {
	count atomic.Int64
	mu    sync.Mutex
	all   listeners
}

func (b *bubbledListeners) add(l *Listener) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.all.add(l)
	b.count.Add(1)
}

func (b *bubbledListeners) remove(l *Listener) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.all, l)
	b.count.Add(-1)
}

// signalBubble has the listeners in the caller's bubble look at their counts.
func signalBubble() {
	if bubbled.count.Load() == 0 {
		return
	}
	bubble := proc.CurrentBubble()
	bubbled.mu.Lock()
	defer bubbled.mu.Unlock()
	for l := range bubbled.all {
		if l.bubble == bubble {
			l.notify()
		}
	}
}
