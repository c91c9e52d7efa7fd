package mpool

// SharePool is a pool that supports [Share], [Transfer] and [Import].
type SharePool interface {
	Mpool
	Share(b Buffer) (Handle, error)
	Transfer(b Buffer) (Handle, error)
	Import(h Handle) (Buffer, error)
}

const notShared = "is not shared with other processes: use the sm component"

// Share returns a handle that any peer may [Import], any number of times, for as
// long as somebody holds the block. The caller keeps its own hold, and the handle
// is not a hold: if the caller frees b or dies before anybody has imported it, the block
// is freed and the handle goes stale.
//
// After an error b is as it was. The errors are:
//   - [ErrStale] if b was freed, reallocated or transferred.
//   - [ErrInvalid] if b is the zero Buffer, or came from another pool or peer.
//   - [ErrNoMemory] if there is no room to record one more shared block. [Transfer]
//     needs none.
//   - [errors.ErrUnsupported] if p is not a shared pool.
func Share(p Mpool, b Buffer) (Handle, error) {
	q, err := ability[SharePool](p, notShared)
	if err != nil {
		return Handle{}, err
	}
	return q.Share(b)
}

// Transfer turns the caller's hold, which must be the only one, into a handle
// that one call of [Import] turns back. It makes b and earlier handles stale, and
// the caller must no longer touch the memory. A sender that imports the handle
// cancels the transfer.
//
// Until then the block is in transit and belongs to no peer. It outlasts the death
// or Finalize of sender and receiver, as long as the segment does: while it has a
// peer, or with sm.persist. It expires when the sender's sm.transit_ttl (TransitTTL
// in sm.Options) passes. With neither that nor sm.persist, an allocation that would
// be refused takes it back if the sender was killed, and it and the pool's last import
// are five minutes old. With sm.transit_ttl never, only mpoolctl drop frees it.
// [Stats] counts the blocks in transit, and those that expired.
//
// After an error nothing is in transit, and a hold that the caller had is still
// its to free. The errors are:
//   - [ErrStale] if b was freed, reallocated or transferred.
//   - [ErrInvalid] if the block has another hold, even in this peer; if b is the
//     zero Buffer, or came from another pool or peer; or if a failed Deregister
//     left it within a device's reach.
//   - [ErrNoMemory] if b is still registered, and there is no room for the copy that
//     then takes its place.
//   - [ErrCorrupt] if debug mode finds that b was overrun.
//   - [errors.ErrUnsupported] if p is not a shared pool.
func Transfer(p Mpool, b Buffer) (Handle, error) {
	q, err := ability[SharePool](p, notShared)
	if err != nil {
		return Handle{}, err
	}
	return q.Transfer(b)
}

// Import returns a hold of the caller's own on the block that h names: the same
// memory, at the size that the sender had. It never waits for room. Free gives the
// hold up, and so does the caller's death. A transferred block is then freed, not
// returned to its sender.
//
// The errors are:
//   - [ErrStale] if a shared block was since freed by all its holders, reallocated
//     or transferred; if a transfer was already imported or has expired; or if h
//     is from another segment, even an earlier one of the same name. A late handle
//     never yields the block's next contents.
//   - [ErrInvalid] if h is the zero Handle, or could not name a block of p.
//   - [ErrCorrupt] if the segment's metadata is damaged.
//   - [errors.ErrUnsupported] if p is not a shared pool.
func Import(p Mpool, h Handle) (Buffer, error) {
	q, err := ability[SharePool](p, notShared)
	if err != nil {
		return Buffer{}, err
	}
	return q.Import(h)
}
