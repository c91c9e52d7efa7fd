package crash

import (
	"fmt"
	"sync/atomic"

	"github.com/anishathalye/porcupine"
)

// A history is memory outside the pool in which the peers log their calls of the store. Its clock
// is the number of calls that have begun.
type history struct {
	used  atomic.Int64
	died  [2 * killsPerAudit]int64 // by life: when it was known to be dead
	calls [1 << 21]call
}

// A call has buffers' tags for values, and 0 for none.
type call struct {
	stores, found uint64
	ended         atomic.Int64 // 0 if it was cut off
	method        atomic.Int32 // 0 if it has done nothing
	life, name    int16
}

const (
	putCall = 1 + iota
	getCall
	deleteCall // found is 1 if there was a buffer
	loadCall
)

func (c *call) String() string {
	return fmt.Sprintf("life %d: %s of name %d, storing %x, found %x, ended at %d",
		c.life, [...]string{"", "Put", "Get", "Delete", "GetOrLoad"}[c.method.Load()], c.name, c.stores, c.found, c.ended.Load())
}

func (h *history) begin(life, method int32, name int, stores uint64) *call {
	c := &h.calls[h.used.Add(1)-1]
	c.life, c.name, c.stores = int16(life), int16(name), stores
	c.method.Store(method)
	return c
}

func (h *history) end(c *call, found uint64) {
	c.found = found
	c.ended.Store(h.used.Load())
}

// full leaves room for the calls that are under way, and for an audit.
func (h *history) full() bool { return h.used.Load() > int64(len(h.calls))-4096 }

func (h *history) noteDeath(life int32) { h.died[life] = h.used.Load() }

// reset needs every other peer to be dead.
func (h *history) reset() {
	clear(h.calls[:h.used.Swap(0)])
}

// outcomes returns the values that a name may have after c, if it had the given one before.
func (c *call) outcomes(value uint64) []any {
	after, found := value, value
	switch method := c.method.Load(); {
	case method == putCall:
		after, found = c.stores, 0
	case method == deleteCall:
		after, found = 0, min(value, 1)
	case method == loadCall && value == 0:
		after, found = c.stores, c.stores
	}
	switch {
	case c.ended.Load() == 0:
		return []any{value, after}
	case c.found == found:
		return []any{after}
	}
	return nil
}

var nameModel = (&porcupine.NondeterministicModel{
	Init:  func() []any { return []any{uint64(0)} },
	Step:  func(value, c, _ any) []any { return c.(*call).outcomes(value.(uint64)) },
	Equal: func(a, b any) bool { return a == b },
}).ToModel()

// verify fails unless each name's calls are linearizable, and returns how many were cut off. No call may be under way.
func (h *history) verify() (cutOff int) {
	byName := map[int16][]porcupine.Operation{}
	for i := range h.used.Load() {
		c := &h.calls[i]
		if c.method.Load() == 0 {
			continue
		}
		ended := c.ended.Load()
		if ended == 0 {
			ended = h.died[c.life]
			cutOff++
		}
		byName[c.name] = append(byName[c.name], porcupine.Operation{Input: c, Call: 2 * i, Return: 2*ended - 1})
	}
	for _, calls := range byName {
		for len(calls) > 0 {
			n := independentPrefix(calls)
			if !porcupine.CheckOperations(nameModel, calls[:n]) {
				var text []byte
				for _, op := range calls[:n] {
					text = fmt.Appendf(text, "\nat %d, %v", op.Call/2, op.Input)
				}
				failf("these calls are not linearizable:%s", text)
			}
			calls = calls[n:]
		}
	}
	return cutOff
}

// independentPrefix keeps the checker's work linear. It ends before a Put that overlaps no
// other call, since nothing after that depends on what came before.
func independentPrefix(calls []porcupine.Operation) int {
	const least = 32
	var latest int64
	for i, op := range calls[:len(calls)-1] {
		if c := op.Input.(*call); i >= least && c.method.Load() == putCall && c.ended.Load() != 0 && latest < op.Call && op.Return < calls[i+1].Call {
			return i
		}
		latest = max(latest, op.Return)
	}
	return len(calls)
}
