package format

import "unsafe"

// The limits of a segment's queues.
const (
	MaxQueues    = 1024
	MaxEndpoints = 4096
	MaxChunks    = 4096
	ChunkCells   = 256

	MaxName       = 255
	MaxHeader     = 256
	MaxDepth      = 1 << 16
	MaxLeases     = 1024 // the cells of a receiver
	MaxDeliveries = 1<<24 - 1
)

// QueueArea follows the heap's metadata, once a peer has opened a queue. Each of its
// tables is backed as far as the header says. No part of it is ever used for anything
// else, so a peer that was stopped can do no more than fail a compare-and-swap.
type QueueArea struct {
	queueHeader
	Queue    [MaxQueues]Queue
	Endpoint [MaxEndpoints]Endpoint
	Chunk    [MaxChunks]Chunk
}

const (
	// QueueAreaSize is the length of the area, of which QueueAreaFixed is backed from the start.
	QueueAreaSize  = int(unsafe.Sizeof(QueueArea{}))
	QueueAreaFixed = int(unsafe.Sizeof(queueHeader{}))
)

// NewQueueArea lays the area over mem.
func NewQueueArea(mem []byte) *QueueArea {
	return (*QueueArea)(unsafe.Pointer(&mem[:QueueAreaSize][0]))
}

type queueHeader struct {
	Members                               Cell // advances after a queue or an endpoint begins or ends
	QueuesUsed, EndpointsUsed, ChunksUsed Cell
	_                                     [4]Cell

	Room      Signal // for senders at the backlog limit
	_         [7]Cell
	RoomPeers [MaxPeers / 64]Cell // those that have armed Room

	Unrouted Cell // messages sent to a topic that had no queue
	_        [487]Cell

	Owners  [MaxChunks]Cell   // a ChunkOwner for each chunk
	scratch [MaxPeers]Message // through which each peer drops messages
}

// A Queue is an entry of the directory. Its settings do not change while it is live.
type Queue struct {
	Control  Cell // an OwnerWord; the peer is the creator
	Changes  Cell // advances when receivers must look beyond the rings that they watch
	Returns  Cell // messages that were given back
	Sleeping Cell // not zero if a receiver may be asleep
	Depth    Cell
	Limit    Cell // of deliveries, or 0
	Flags    Cell
	_        Cell

	Drops, Redeliveries Cell
	_                   [6]Cell

	Name, Topic Name
}

// The flags of a queue.
const (
	DropOldest = 1 << iota
	Transient
)

// A Name is a length and that many bytes.
type Name [1 + MaxName]byte

func (n *Name) String() string   { return string(n[1:][:n[0]]) }
func (n *Name) Is(s string) bool { return string(n[1:][:n[0]]) == s }
func (n *Name) Set(s string)     { n[0] = byte(copy(n[1:], s)) }

// An Endpoint is a sender or a receiver of one queue, with a table of cells, or a sender to a topic.
type Endpoint struct {
	Control Cell // an OwnerWord
	Role    Cell
	Queue   Cell // a QueueRef, or for RoleTopic the TopicHash
	Size    Cell // of its table
	Group   Cell // of a topic's ring: one more than the index of the topic's endpoint
	Dormant Cell // not zero if a receiver has stopped watching the ring
	_       [2]Cell

	Head   Cell   // the position of the ring's oldest message; it never goes back
	Asleep Signal // for the owner
	_      [6]Cell

	// The owner writes the rest.
	Tail     Cell // the position of the ring's next message
	Sent     Cell // the charges of all the ring's messages so far
	Unsent   Cell // the charges of buffers that the sender has allocated
	Used     Cell // a receiver's cells from here on are free
	Returned Cell // not zero if one of them may have been given back
	_        [3]Cell
}

// The roles of endpoints.
const (
	RoleRing = 1 + iota
	RoleReceiver
	RoleTopic
)

// A Chunk is a part of an endpoint's table.
type Chunk struct {
	Cells   [ChunkCells]Message
	Headers [ChunkCells][MaxHeader]byte
}

// ChunkOwner is 0 for a free chunk.
func ChunkOwner(endpoint, position int) uint64 { return uint64(position<<16 | (endpoint + 1)) }

// OwnerOf is the inverse of ChunkOwner, with -1 for a free chunk.
func (a *QueueArea) OwnerOf(chunk int) (endpoint, position int) {
	w := a.Owners[chunk].Load()
	return int(w&0xffff) - 1, int(w >> 16)
}

// A Message is a cell of a table. Only its owner writes more than the word, and only
// while no other peer could take it.
type Message struct {
	Hold
	History Cell // when it was sent, in Unix milliseconds modulo 2^40, and above that its deliveries
	Epoch   Cell // Queue.Returns when it was last put in line
	Seq     Cell // its position in a ring, or its order among leases; in a scratch cell, the QueueRef
	Link    Cell // in a ring, Endpoint.Sent before it; elsewhere, the cell that it came from
}

const DeliveryShift = 40

func (m *Message) Deliveries() int { return int(m.History.Load() >> DeliveryShift) }

// Cells are numbered through the chunks, and the scratch cells follow.
const firstScratch = MaxChunks * ChunkCells

// ScratchOf returns the number of a peer's scratch cell.
func ScratchOf(peer int) int { return firstScratch + peer }

// Message returns the cell with a number from Table.ID or ScratchOf.
func (a *QueueArea) Message(id int) *Message {
	if id >= firstScratch {
		return &a.scratch[id-firstScratch]
	}
	return &a.Chunk[id/ChunkCells].Cells[id%ChunkCells]
}

// Linked is Message for a number that was read from the area. It returns nil if no cell has it.
func (a *QueueArea) Linked(id int) *Message {
	if uint(id)/ChunkCells < uint(a.Chunks()) || uint(id-firstScratch) < MaxPeers {
		return a.Message(id)
	}
	return nil
}

// HoldOf implements Holds.
func (a *QueueArea) HoldOf(id int) *Hold {
	if m := a.Linked(id); m != nil {
		return &m.Hold
	}
	return nil
}

// HeaderOf returns the room for the header of a cell in a chunk.
func (a *QueueArea) HeaderOf(id int) *[MaxHeader]byte {
	return &a.Chunk[id/ChunkCells].Headers[id%ChunkCells]
}

// Queues returns those that have been backed, as do Endpoints and Chunks.
func (a *QueueArea) Queues() []Queue { return a.Queue[:min(a.QueuesUsed.Load(), MaxQueues)] }
func (a *QueueArea) Endpoints() []Endpoint {
	return a.Endpoint[:min(a.EndpointsUsed.Load(), MaxEndpoints)]
}
func (a *QueueArea) Chunks() int { return int(min(a.ChunksUsed.Load(), MaxChunks)) }

// Base implements Area.
func (a *QueueArea) Base() uintptr { return uintptr(unsafe.Pointer(a)) }

// CommitAll calls commit for all that counts as backed, beyond the fixed part.
func (a *QueueArea) CommitAll(commit func(offset, size int) error) error {
	if problem := a.countProblem(); problem != "" {
		return Damaged("%s: remove the segment with mpoolctl rm", problem)
	}
	err := commit(Extent(a, a.Queues()))
	if err == nil {
		err = commit(Extent(a, a.Endpoints()))
	}
	if err == nil {
		err = commit(Extent(a, a.Chunk[:a.Chunks()]))
	}
	return err
}
