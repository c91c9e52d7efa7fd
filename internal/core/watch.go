package core

import (
	"slices"

	"github.com/mcapool/mcapool/mpool"
)

// A watcher is a wrapper of a pool that must see every hold begin and end: debug mode, or mpool.Observe.
type watcher interface {
	mpool.Mpool
	HoldBegan(mpool.Buffer)
	CheckHold(mpool.Buffer) error
	HoldEnded(mpool.Buffer)
	Unwrap() mpool.Mpool
}

// Watchers are told of the holds that begin and end without a call of the pool. They must not
// be called under anything that Finalize waits for, since debug mode holds its mutex meanwhile.
type Watchers []watcher

// WatchersOf returns those within p, the outermost first.
func WatchersOf(p mpool.Mpool) (all Watchers) {
	for w, ok := mpool.As[watcher](p); ok; w, ok = mpool.As[watcher](w.Unwrap()) {
		all = append(all, w)
	}
	return all
}

// Check comes before others are given b's block.
func (all Watchers) Check(b mpool.Buffer) error {
	for _, w := range all {
		if err := w.CheckHold(b); err != nil {
			return err
		}
	}
	return nil
}

// Began comes before the caller has b.
func (all Watchers) Began(b mpool.Buffer) {
	for _, w := range slices.Backward(all) {
		w.HoldBegan(b)
	}
}

// Ended follows the end of b's hold.
func (all Watchers) Ended(b mpool.Buffer) {
	for _, w := range all {
		w.HoldEnded(b)
	}
}
