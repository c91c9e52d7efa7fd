package format

import "slices"

// A Table is an endpoint as it was found at some moment, with its cells.
type Table struct {
	*Endpoint
	Index  int
	Word   OwnerWord
	Role   int
	Queue  QueueRef
	Size   int
	Group  int
	Broken bool // it makes no sense, and has been given no cells

	area   *QueueArea
	chunks []int
}

// NewTable describes an endpoint that has the given chunks.
func (a *QueueArea) NewTable(index int, chunks []int) *Table {
	e := &a.Endpoint[index]
	return &Table{
		Endpoint: e, Index: index, Word: e.Load(), Role: int(e.Role.Load()), Queue: QueueRef(e.Queue.Load()),
		Size: int(min(e.Size.Load(), MaxDepth+1)), Group: int(e.Group.Load()), area: a, chunks: chunks,
	}
}

// Tables returns the endpoints that are live or departed. It does not miss one that is so throughout.
func (a *QueueArea) Tables() []*Table {
	tables := make([]*Table, len(a.Endpoints()))
	for i := range tables {
		if a.Endpoint[i].Load().State() >= Live {
			t := a.NewTable(i, nil)
			tables[i], t.chunks = t, slices.Repeat([]int{-1}, ChunksFor(t.Size))
		}
	}
	for chunk := range a.Chunks() {
		if i, position := a.OwnerOf(chunk); uint(i) < uint(len(tables)) && tables[i] != nil && position < len(tables[i].chunks) {
			tables[i].chunks[position] = chunk
		}
	}
	return slices.DeleteFunc(tables, func(t *Table) bool {
		if t == nil || t.Word.State() < Live || !t.Current() {
			return true
		}
		sized := t.Role == RoleRing && t.Size > 0 && t.Size <= MaxDepth || t.Role == RoleReceiver && t.Size == MaxLeases || t.Role == RoleTopic && t.Size == 0
		if t.Broken = !sized || t.Word.State() > Departed || slices.Contains(t.chunks, -1); t.Broken {
			t.Size = 0
		}
		return false
	})
}

// ChunksFor returns the chunks of a table with so many cells.
func ChunksFor(cells int) int { return (cells + ChunkCells - 1) / ChunkCells }

// Current reports whether the cells are still the table's.
func (t *Table) Current() bool { return t.Load().SameUse(t.Word) }

// ID returns the number of the table's cell i, and At the cell.
func (t *Table) ID(i int) int {
	return t.chunks[uint(i)/ChunkCells]*ChunkCells + int(uint(i)%ChunkCells)
}
func (t *Table) At(i int) *Message {
	return &t.area.Chunk[t.chunks[uint(i)/ChunkCells]].Cells[uint(i)%ChunkCells]
}

// Place returns which cell of a ring has a position.
func (t *Table) Place(position uint64) int {
	if size := uint64(t.Size); size&(size-1) != 0 {
		return int(position % size)
	}
	return int(position) & (t.Size - 1)
}

// InUse returns how many of the cells need be looked at.
func (t *Table) InUse() int {
	if t.Role == RoleReceiver {
		return int(min(t.Used.Load(), uint64(t.Size)))
	}
	return t.Size
}

// Owner returns the peer that has the endpoint now.
func (t *Table) Owner() (peer int, ok bool) {
	w := t.Load()
	return w.Peer(), w.State() == Live && w.SameUse(t.Word)
}
