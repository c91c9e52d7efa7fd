package debug

import (
	"encoding/binary"
	"runtime"
)

// The profile is encoded here because runtime/pprof's custom profiles cannot
// count bytes, and because merely linking that package turns on the sampling of
// Go's heap in every program.

// The fields of a Profile in pprof's profile.proto. Those of the messages
// within it are numbered from 1, in the order that numbers is given them.
const (
	fieldSampleType = 1
	fieldSample     = 2
	fieldMapping    = 3
	fieldLocation   = 4
	fieldFunction   = 5
	fieldString     = 6

	fieldLocationLine = 4
)

// message is a protocol buffer.
type message []byte

// numbers returns the message whose first fields are values.
func numbers(values ...int) (m message) {
	for i, v := range values {
		m = binary.AppendUvarint(binary.AppendUvarint(m, uint64(i+1)<<3), uint64(v))
	}
	return m
}

func packed(values ...int) (data []byte) {
	for _, v := range values {
		data = binary.AppendUvarint(data, uint64(v))
	}
	return data
}

// with appends a length-delimited field.
func (m message) with(field int, data []byte) message {
	return append(append(m, packed(field<<3|2, len(data))...), data...)
}

type encoder struct {
	out       message
	strings   map[string]int
	locations map[location]int
}

type location struct {
	function, file string
	line           int
}

// encode returns u as a profile that carries its own symbols.
func encode(u usage) []byte {
	e := encoder{strings: map[string]int{}, locations: map[location]int{}}
	e.intern("") // the format wants it first
	e.add(fieldSampleType, numbers(e.intern("inuse_objects"), e.intern("count")))
	e.add(fieldSampleType, numbers(e.intern("inuse_space"), e.intern("bytes")))
	// Mapping 1 has no addresses or file, but has functions, file names, lines and
	// inlined frames, so pprof does not look for the binary.
	e.add(fieldMapping, numbers(1, 0, 0, 0, 0, 0, 1, 1, 1, 1))
	for _, at := range u.largestFirst() {
		var stack []int
		for _, f := range at.frames() {
			stack = append(stack, e.locate(f))
		}
		e.add(fieldSample, message{}.with(1, packed(stack...)).with(2, packed(u[at].buffers, u[at].bytes)))
	}
	return e.out
}

func (e *encoder) add(field int, data []byte) { e.out = e.out.with(field, data) }

func (e *encoder) intern(s string) int {
	index, ok := e.strings[s]
	if !ok {
		index = len(e.strings)
		e.strings[s] = index
		e.add(fieldString, []byte(s))
	}
	return index
}

// locate gives each line a function of its own, which pprof merges by name.
func (e *encoder) locate(f runtime.Frame) int {
	key := location{f.Function, f.File, f.Line}
	id, ok := e.locations[key]
	if !ok {
		id = len(e.locations) + 1
		e.locations[key] = id
		e.add(fieldFunction, numbers(id, e.intern(f.Function), e.intern(f.Function), e.intern(f.File)))
		e.add(fieldLocation, numbers(id, 1).with(fieldLocationLine, numbers(id, f.Line)))
	}
	return id
}
