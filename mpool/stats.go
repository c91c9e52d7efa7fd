package mpool

// Stats describes a pool at about one moment. On a shared pool the figures
// cover all peers, unless a field says otherwise.
type Stats struct {
	LiveBuffers    int64 // blocks that are held, in transit, in a queue or stored
	LiveBytes      int64 // the sizes that were asked for, summed over those blocks
	TransitBuffers int64 // the live blocks that were transferred and are not yet imported
	TransitBytes   int64 // their part of LiveBytes
	CommittedBytes int64 // data pages taken from the system, in use or not
	MetadataBytes  int64 // pages that describe the blocks, queues and names; they come on top of CommittedBytes and CapacityBytes
	PinnedBytes    int64 // what this process has pinned through the pool
	CapacityBytes  int64 // the most data that the pool holds; 0 if it has no limit

	// LargestFreeRunBytes is the longest stretch that no live block's span takes. A larger
	// buffer is refused, unless a span of its own size class has a free block. It is 0 if the pool has no limit.
	LargestFreeRunBytes int64

	Peers      int64 // pools attached to the segment, this one included; 1 if private
	Refusals   int64 // requests for a buffer that this peer answered with ErrNoMemory
	Waits      int64 // calls of AllocContext on this peer that had to wait, however they ended
	Waiters    int64 // those that are waiting now
	Recoveries int64 // dead peers whose memory has been taken back

	// TransitExpiries counts the transfers that were freed without being imported: by
	// sm.transit_ttl, by a full pool as its last resort, or by mpoolctl drop.
	TransitExpiries int64

	// Unlinked says that somebody has removed or replaced a shared pool's files. Its
	// peers work on, but an Open of its name no longer meets them.
	Unlinked bool

	// ProfileFailing says that the last attempt to write debug_profile failed. Finalize gives the reason.
	ProfileFailing bool

	CacheHits      int64 // calls of Register in this process that needed no new pin
	CacheMisses    int64 // those that made one
	CacheEvictions int64 // idle pins that were ended to make room
}

// StatsPool is a pool that supports [StatsOf].
type StatsPool interface {
	Mpool
	Stats() (Stats, error)
}

// StatsOf returns p's statistics, after taking back what dead peers held and
// transfers that have expired. It walks the pool's blocks, so that Alloc and Free
// need keep no counters: call it to monitor, not on every allocation.
func StatsOf(p Mpool) (Stats, error) {
	q, err := ability[StatsPool](p, "keeps no statistics")
	if err != nil {
		return Stats{}, err
	}
	return q.Stats()
}
