package shmfile

// This file is all that knows how version 1 lays out its metadata. It shares no
// constant with the current format, which is free to differ.

import (
	"encoding/binary"
	"math/bits"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/internal/sys"
)

const (
	v1Unit       = 64 << 10
	v1Recoveries = 280
	v1Slots      = 4096
	v1Peers      = 512
	v1UnitWords  = v1Slots + 64*v1Peers
	v1ExactClass = 145

	v1Busy, v1Open    = 2, 3 // states of a unit
	v1Held, v1Transit = 2, 4 // states of a block; shared lies between
)

// v1Layout gives the offsets of the sections that a reader needs.
type v1Layout struct {
	units, bitmap        int // how many, and a bitmap's bytes
	backed               int
	large, medium, small int // the tables of entries
	size                 int
}

func v1LayoutOf(size int) v1Layout {
	l := v1Layout{units: size / v1Unit}
	l.bitmap = sys.RoundUp(l.units, 512) / 8
	l.backed = sys.RoundUp(v1UnitWords+8*l.units, 64) + l.bitmap
	l.large = sys.RoundUp(l.backed+(2+v1ExactClass+1)*l.bitmap, 4096)
	records := sys.RoundUp(l.large+16*16*l.units, 4096)
	l.medium = sys.RoundUp(records+96*min(max(size/4096, 1<<10), 1<<20), v1Unit)
	l.small = sys.RoundUp(l.medium+16*128*l.units, v1Unit)
	l.size = l.small + 16*1024*l.units
	return l
}

// entries returns where a unit's entries start, and how many it has, for a block size.
func (l v1Layout) entries(blockSize int) (table, perUnit int) {
	switch {
	case blockSize < 512:
		return l.small, 1024
	case blockSize < 4096:
		return l.medium, 128
	}
	return l.large, 16
}

// v1BlockSize returns 0 if a span of that many units can have no blocks of the class.
func v1BlockSize(class, units int) int {
	size := 64 * class
	switch {
	case class == v1ExactClass:
		size = units * v1Unit
	case class > v1ExactClass:
		return 0
	case class > 16:
		size = (9 + (class-17)%8) << (7 + (class-17)/8)
	}
	if size > units*v1Unit || size < 4096 && units > 1 {
		return 0
	}
	return size
}

// readVersion1 returns what f.meta holds, and the part of it that outlasts its peers.
// It reads instead of mapping, since a hole of a sparse copy then takes no page.
func (f *Files) readVersion1() (usage format.Usage, contents format.Contents, err error) {
	l := v1LayoutOf(f.Identity.Size)
	if err := checkLength(f.meta, l.size); err != nil {
		return usage, contents, err
	}
	read := func(offset, count int) []uint64 {
		raw, words := make([]byte, 8*count), make([]uint64, count)
		if _, readErr := f.meta.ReadAt(raw, int64(offset)); readErr != nil && err == nil {
			err = sys.Failed(readErr, "reading %s", f.meta.Name())
		}
		for i := range words {
			words[i] = binary.LittleEndian.Uint64(raw[8*i:])
		}
		return words
	}
	peers := make([]format.PeerUsage, v1Peers)
	unitWords := read(v1UnitWords, l.units)
	for head := 0; head < l.units && err == nil; head++ {
		w := unitWords[head]
		state, span := w&7, format.StoredSpan{Head: head, Class: int(w >> 12 & 0xff), Units: int(w >> 20 & (1<<25 - 1))}
		size := v1BlockSize(span.Class, span.Units)
		if state != v1Open && state != v1Busy || size == 0 || head+span.Units > l.units {
			continue
		}
		table, perUnit := l.entries(size)
		length := span.Units * v1Unit
		entries := read(table+16*perUnit*head, 2*perUnit*((length-size)/v1Unit+1))
		for at := 0; at+size <= length; at += size {
			i := 2 * (at/v1Unit*perUnit + at%v1Unit/size)
			word, note := entries[i], entries[i+1]
			if word&7 < v1Held || word&7 > v1Transit {
				continue
			}
			asked := max(size-int(uint32(size)-uint32(note)), 0)
			usage.Live.Add(asked)
			switch word & 7 {
			case v1Held:
				peers[word>>3%v1Peers].Held.Add(asked)
			case v1Transit:
				usage.Transit.Add(asked)
				span.Blocks = append(span.Blocks, format.StoredBlock{Offset: head*v1Unit + at, Word: word, Note: note})
			}
		}
		if len(span.Blocks) > 0 {
			contents.Spans = append(contents.Spans, span)
		}
		if state == v1Open || len(span.Blocks) > 0 { // any other busy head may overstate its length
			head += span.Units - 1
		}
	}
	slots := read(v1Slots, 8*v1Peers)
	for i, peer := range peers {
		if peer.Slot, peer.PID = i, int(slots[8*i]); peer.PID != 0 {
			usage.Peers = append(usage.Peers, peer)
		}
	}
	contents.Backed = read(l.backed, l.bitmap/8)
	for _, word := range contents.Backed {
		usage.CommittedBytes += int64(bits.OnesCount64(word)) * v1Unit
	}
	usage.Recoveries = int64(read(v1Recoveries, 1)[0])
	contents.Recoveries = usage.Recoveries + int64(len(usage.Peers))
	return usage, contents, err
}
