package main

import (
	"cmp"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"strings"

	"github.com/mcapool/mcapool/cmd/mpoolctl/internal/display"
	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/shmfile"
)

// mapMargin is the width of the offset before each row of the map.
const mapMargin = len("1023.9 MiB ")

// page is the room that top has.
type page struct {
	columns, rows int // of the map
	height        int // in all; 0 for no limit
}

var plainPage = page{columns: 64, rows: 8}

// pageFor takes powers of two, so that the rows start at round offsets.
func pageFor(width, height int) page {
	roundDown := func(n int) int { return 1 << (bits.Len(uint(max(n, 1))) - 1) }
	return page{columns: roundDown(width - mapMargin), rows: roundDown(height / 3), height: height}
}

func (p page) stretches() int { return p.columns * p.rows }

func (p page) lines(name string, r shmfile.Report) []string {
	s := describeSegment(name, r)
	lines := []string{fmt.Sprintf("%s: %s, %s, %s committed, %s of metadata",
		display.Line(name), s.State, roughly(s.CapacityBytes), roughly(s.CommittedBytes), roughly(s.MetadataBytes))}
	if p.height > 0 {
		lines[0] += "  (q quits)"
	}
	if !r.Ready {
		return lines
	}
	lines = append(lines,
		fmt.Sprintf("peers  %d alive, %d dead, %d recovered", s.Peers, s.DeadPeers, s.Recoveries),
		fmt.Sprintf("live   %s, buffers: %d, in transit: %d, expired: %d", roughly(s.LiveBytes), s.LiveBuffers, s.TransitBuffers, s.TransitExpiries),
		fmt.Sprintf("free   %s, largest run %s", roughly(r.Space.FreeBytes), roughly(r.Space.LargestFreeRun)))
	if r.NamesDamage != nil {
		lines = append(lines, "names  damaged: see mpoolctl check")
	} else if n := r.Names; n != (format.NameUsage{}) {
		lines = append(lines, fmt.Sprintf("names  %d of %d, %s stored, loading: %d", n.Stored.Buffers, format.NameLimit(r.Size), roughly(n.Stored.Bytes), n.Loading))
	}
	tables := []listing{{peersByUse(r), "peers"}}
	if waits := waitsByKind(r); len(waits) > 1 {
		tables = append(tables, listing{waits, "peers"})
	}
	if len(r.Queues) > 0 {
		tables = append(tables, listing{queuesByBacklog(r), "queues"})
	}
	// The map gives way if the tables would not fit at their shortest.
	picture, need := slices.Concat([]string{""}, p.drawMap(r.Space.Map)), len(lines)
	for _, t := range tables {
		need += 1 + min(len(t.lines), shortestTable)
	}
	if p.height == 0 || need+len(picture) <= p.height {
		lines = append(lines, picture...)
	}
	// Each table has an equal part of the room, and what the others leave.
	for i, t := range tables {
		room := p.height - len(lines) - len(tables[i:])
		part := room / len(tables[i:])
		for _, later := range tables[i+1:] {
			room -= min(len(later.lines), max(part, shortestTable))
		}
		lines = slices.Concat(lines, []string{""}, p.shorten(t.lines, room, t.command))
	}
	return lines
}

// A listing is one of top's tables, and the command that shows all of it.
type listing struct {
	lines   []string
	command string
}

const shortestTable = 3

// shorten cuts a table to so many lines. Its heading and one row stay, however small the terminal.
func (p page) shorten(table []string, room int, command string) []string {
	if room = max(room, shortestTable); p.height == 0 || len(table) <= room {
		return table
	}
	return append(table[:room-1], fmt.Sprintf("and %d more: see mpoolctl %s", len(table)-room+1, command))
}

func (p page) drawMap(stretches []format.Stretch) (lines []string) {
	var offset int64
	for row := range slices.Chunk(stretches, p.columns) {
		line := fmt.Appendf(nil, "%*s ", mapMargin-1, roughly(offset))
		for _, s := range row {
			line, offset = append(line, mark(s)), offset+s.Size
		}
		lines = append(lines, string(line))
	}
	return append(lines, fmt.Sprintf("%*s %s:  . free  - under half  + over half  # full", mapMargin-1, "each", roughly(stretches[0].Size)))
}

func mark(s format.Stretch) byte {
	switch {
	case s.Used == 0:
		return '.'
	case s.Used < s.Size/2:
		return '-'
	case s.Used < s.Size-s.Size/16: // blocks may leave that much of a full span over
		return '+'
	}
	return '#'
}

// peersByUse is the table of peers, with those who hold most first.
func peersByUse(r shmfile.Report) []string {
	r.Peers = slices.SortedStableFunc(slices.Values(r.Peers), func(a, b format.PeerUsage) int {
		return cmp.Compare(b.Held.Bytes+b.Shared.Bytes, a.Held.Bytes+a.Shared.Bytes)
	})
	return linesOf(func(w io.Writer, r shmfile.Report) error { return writePeers(w, r, false) }, r)
}

// waitsByKind is the table of the peers that wait, with those who wait for room first. As
// a column of the peers' table it would lie beyond a terminal's edge.
func waitsByKind(r shmfile.Report) []string {
	peers := slices.DeleteFunc(slices.Clone(r.Peers), func(p format.PeerUsage) bool { return len(p.Waits) == 0 })
	slices.SortStableFunc(peers, func(a, b format.PeerUsage) int { return cmp.Compare(a.Waits[0].Kind, b.Waits[0].Kind) })
	return linesOf(writeWaits, peers)
}

// queuesByBacklog is the table of queues, with those in which most messages wait first.
func queuesByBacklog(r shmfile.Report) []string {
	return linesOf(writeQueues, slices.SortedStableFunc(slices.Values(r.Queues), func(a, b format.QueueUsage) int {
		return cmp.Compare(b.Waiting.Buffers, a.Waiting.Buffers)
	}))
}

func linesOf[T any](write func(io.Writer, T) error, v T) []string {
	var text strings.Builder
	_ = write(&text, v) // a Builder takes everything
	return strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n")
}
