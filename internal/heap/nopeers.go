package heap

import (
	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/internal/wake"
	"github.com/mcapool/mcapool/mpool"
)

// noPeers stands for the peers of a private heap: nobody else works on it, or holds a
// block.
type noPeers struct{ waker *wake.Waker }

func (n noPeers) Wake() { n.waker.Wake() }

func (noPeers) BeginWork()                  {}
func (noPeers) EndWork()                    {}
func (noPeers) Heartbeat()                  {}
func (noPeers) OthersWork() uint64          { return 0 }
func (noPeers) AwaitOthers()                {}
func (noPeers) Recover() (bool, error)      { return false, nil }
func (noPeers) RecoverInSteps(func()) error { return nil }
func (noPeers) Punches() uint64             { return 0 }
func (noPeers) AddStats(*mpool.Stats)       {}
func (noPeers) CommitMeta(int, int) error   { return nil }
func (noPeers) CheckRoom(int) error         { return nil }

func (noPeers) DropHold(b raw.Buffer) (format.BlockWord, error) { return 0, core.Stale(b) }
func (noPeers) VerifyHold(b raw.Buffer, _ bool) (bool, error)   { return false, core.Stale(b) }
func (noPeers) Unshare(b raw.Buffer) (raw.Buffer, error)        { return raw.Buffer{}, core.Stale(b) }
func (noPeers) Lookup(int) (raw.Buffer, bool)                   { return raw.Buffer{}, false }
func (noPeers) Mark(int) bool                                   { return false }
