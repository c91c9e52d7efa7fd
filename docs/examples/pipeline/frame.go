package main

import "encoding/binary"

const frameSize = 256 << 10

// A frameID is the life of the producer that made a frame, and its count of frames before.
type frameID struct{ life, number uint32 }

// word gives each place in each frame a value of its own, so that a torn or
// reused frame shows. The first word is the ID.
func (id frameID) word(offset int) uint64 {
	return uint64(id.life)<<32 | uint64(id.number) ^ uint64(offset)<<40
}

func draw(frame []byte, id frameID) {
	for i := 0; i < len(frame); i += 8 {
		binary.LittleEndian.PutUint64(frame[i:], id.word(i))
	}
}

func verify(frame []byte) (id frameID, intact bool) {
	if len(frame) != frameSize {
		return id, false
	}
	first := binary.LittleEndian.Uint64(frame)
	id = frameID{life: uint32(first >> 32), number: uint32(first)}
	for i := 0; i < len(frame); i += 8 {
		if binary.LittleEndian.Uint64(frame[i:]) != id.word(i) {
			return id, false
		}
	}
	return id, true
}
