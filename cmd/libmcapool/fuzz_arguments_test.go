//go:build linux && cgo && mcapool_library

package main

import (
	"bytes"
	"encoding/binary"
	"math"
	"os"
	"reflect"
	"strings"
	"unsafe"

	"github.com/mcapool/mcapool/internal/testenv"
)

// A pointee is memory that a call is given the address of.
type pointee struct {
	kind        string
	mem, before []byte
	size        int // that the call may write
	output      bool
}

// next takes a byte of the input, or 0 after its end. As a rule, only the highest values make an argument odd.
func (c *caller) next() int {
	if len(c.input) == 0 {
		return 0
	}
	b := c.input[0]
	c.input = c.input[1:]
	return int(b)
}

func oneOf[T any](c *caller, values ...T) T { return values[c.next()%len(values)] }

// number returns the usual one, one at some limit, or any.
func (c *caller) number(usual ...uint64) uint64 {
	switch n := c.next(); {
	case n < 224:
		return usual[n%len(usual)]
	case n < 248:
		return 1<<oneOf(c, 0, 1, 3, 6, 8, 12, 16, 20, 21, 22, 24, 31, 32, 40, 62, 63, 64) + uint64(c.next()%3) - 1
	}
	var value uint64
	for range 8 {
		value = value<<8 | uint64(c.next())
	}
	return value
}

func (c *caller) text() string {
	switch n := c.next(); {
	case n < 224:
		return "abc"[n%4%3:][:1]
	case n < 240:
		return strings.Repeat("n", oneOf(c, 0, 72, 73, 255, 256, 257, 4000))
	}
	text := make([]byte, c.next()%16)
	for i := range text {
		text[i] = byte(c.next())
	}
	return string(text)
}

// earlier returns a structure that a call has filled in, which may have ended. It may instead be
// all zeros, have a bit of its id flipped, or have the id of another kind.
func (c *caller) earlier(kind string, size int) []byte {
	latest := func(kind string, n int) []byte {
		if made := c.made[kind]; len(made) > 0 {
			return made[len(made)-1-n%len(made)]
		}
		return make([]byte, 24)
	}
	idIn := func(kind string, structure []byte) []byte {
		if kind == "buffer" {
			return structure[16:24]
		}
		return structure[:8]
	}
	n, structure := c.next(), make([]byte, size)
	copy(structure, latest(kind, max(n%8-4, 0)))
	switch id := idIn(kind, structure); n {
	case 248, 249:
		clear(structure)
	case 250, 251:
		id[c.next()%8] ^= 1 << (c.next() % 8)
	case 252, 253:
		other := oneOf(c, "pool", "buffer", "registration", "sender", "receiver", "message", "load", "cursor")
		copy(id, idIn(other, latest(other, 0)))
	case 254, 255:
		copy(structure, latest(kind, c.next()))
	}
	return structure
}

// place returns the address of a copy of content, with room behind it for any size that a call accepts.
func (c *caller) place(kind string, content []byte, writable int) unsafe.Pointer {
	mem := make([]byte, len(content)+maxStructure+8)
	if copy(mem, content); kind[0] == '>' {
		mem = bytes.Repeat([]byte{0xA5}, len(mem))
	}
	c.pointees = append(c.pointees, &pointee{strings.TrimLeft(kind, "*>"), mem, bytes.Clone(mem), writable, kind[0] == '>'})
	return unsafe.Pointer(&mem[0])
}

func (c *caller) placeText(text string) unsafe.Pointer {
	c.length = len(text)
	return c.place("text", []byte(text), 0)
}

// argument makes one of a kind. "*" marks the address of an earlier result, and ">" that of a new one.
func (c *caller) argument(kind string, t reflect.Type) reflect.Value {
	v := reflect.New(t)
	switch t.Kind() {
	case reflect.Struct:
		copy(unsafe.Slice((*byte)(v.UnsafePointer()), t.Size()), c.earlier(kind, int(t.Size())))
	case reflect.Pointer, reflect.UnsafePointer:
		// Without its parameters, an open would create a segment outside the test's directory.
		if at := c.address(kind, t); c.next() < 250 || kind == "parameters" {
			*(*unsafe.Pointer)(v.UnsafePointer()) = at
		} else {
			c.pointees[len(c.pointees)-1] = &pointee{kind: "NULL"}
		}
	default:
		v.Elem().Set(reflect.ValueOf(c.integer(kind)).Convert(t))
	}
	return v.Elem()
}

func (c *caller) integer(kind string) uint64 {
	switch kind {
	case "size":
		return c.number(100, 0, 1, 64, 4096, 5000, 70_000, 300_000, firstSize, 2*firstSize)
	case "align":
		return c.number(0, 0, 0, 8, 4096)
	case "length":
		return c.number(uint64(c.length))
	case "sizeof":
		n := c.number(uint64(c.length), uint64(c.length), 8, uint64(c.length)+64)
		if last := c.pointees[len(c.pointees)-1]; last.output {
			last.size = int(min(n, maxStructure))
		}
		return n
	case "pages": // it must not name memory that is not the caller's
		return oneOf[uint64](c, 4096, 0, 1, math.MaxInt64, math.MaxUint64)
	case "timeout":
		n := c.number(0, 0, 0, 0, 0, 0, 0, 1)
		c.patient = n > 1
		return n
	}
	return c.number(0, 1, 3, 15)
}

func (c *caller) address(kind string, t reflect.Type) unsafe.Pointer {
	switch kind {
	case "text":
		return c.placeText(c.text())
	case "memory":
		return c.place(kind, nil, 0)
	case "segment":
		return c.placeText(oneOf(c, segment, segment, segment, "", "../"+segment, strings.Repeat("n", 300)))
	case "path":
		testenv.Must(c.t, os.WriteFile(c.dir+"/private.yaml", []byte("mpool: {components: anon, anon: {size: 1MiB}}"), 0o600))
		return c.placeText(c.dir + oneOf(c, "/private.yaml", "/private.yaml", "/missing.yaml", ""))
	case "handle":
		text, _, _ := bytes.Cut(c.earlier(kind, 128), []byte{0})
		return c.placeText(string(text))
	case "parameters":
		return c.parameters()
	case "options":
		return c.options()
	}
	c.length = int(t.Elem().Size())
	if kind[0] == '*' {
		return c.place(kind, c.earlier(kind[1:], c.length), c.length)
	}
	return c.place(kind, make([]byte, c.length), c.length)
}

// parameters can only join the test's own segment: the last two say so.
func (c *caller) parameters() unsafe.Pointer {
	chosen := oneOf(c, "label=a", "debug=true", "quota=64KiB", "backlog=4KiB", "cache_count=0", "registrar=mlock", "size=1MiB", "size=", "quota=", "label=", "backlog=", "max_size=", "x")
	if strings.HasSuffix(chosen, "=") {
		chosen += c.text()
	}
	var list []byte
	for _, parameter := range []string{chosen, "dir=" + c.dir, "create=false"} {
		list = binary.NativeEndian.AppendUint64(list, uint64(uintptr(c.placeText(parameter))))
	}
	return c.place("parameters", list, 0)
}

func (c *caller) options() unsafe.Pointer {
	var fields [7]uint64 // one more than this version has
	if c.next() >= 128 {
		fields = [...]uint64{uint64(uintptr(c.placeText(c.text()))) * uint64(c.next()%2),
			c.number(0, 1, 2, 300), c.number(0, 1, 2), c.number(0, 0, 1), c.number(0, 0, 1), c.number(0, 0, 0, 1), c.number(0)}
	}
	c.length = int(unsafe.Sizeof(_Ctype_mcapool_queue_options{}))
	return c.place("options", bytesOf(&fields), 0)
}
