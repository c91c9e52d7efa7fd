package format

import (
	"math"
	"math/bits"
)

// Class is a block size: the multiples of 64 up to 1 KiB, then eight sizes to
// each doubling, so that rounding adds at most an eighth. The numbering is
// part of the stored format.
type Class uint8

const (
	MaxClassSize = 64 << 20
	// ExactClass is a span with one block that fills it. It serves what is too
	// large for any other class, and what would not fit if it were rounded up.
	ExactClass Class = 145
	NumClasses       = int(ExactClass) + 1

	// LargeSize is the size from which every class is a whole number of units.
	LargeSize = 8 * UnitSize
)

// ClassOf returns the least class that holds size, which is in [1, MaxClassSize].
// If size is a multiple of a power of two, so is the class's size.
func ClassOf(size int) Class {
	n := uint(size - 1)
	shift := uint(bits.Len(n|512)) - 4
	return Class(shift*8 + n>>(shift&63) - 47)
}

type classInfo struct {
	inverse    uint64 // 2^64 over size, rounded up
	size       uint32 // 0 for ExactClass and for numbers that are no class
	reciprocal uint32 // divides an offset within a unit by size
	units      uint16 // the span length that wastes little
	table      uint8
}

var classes = func() (table [256]classInfo) {
	for size := MinAlign; size <= MaxClassSize; size += max(MinAlign, 1<<bits.Len(uint(size))>>4) {
		info := classInfo{inverse: math.MaxUint64/uint64(size) + 1, size: uint32(size), table: largeTable}
		if size < 512 {
			info.table = smallTable
		} else if size < 4096 {
			info.table = mediumTable
		}
		if size < UnitSize {
			info.reciprocal = uint32((1<<32 + size - 1) / size)
		}
		units := UnitsFor(size)
		for units*UnitSize%size > units*UnitSize/16 {
			units++
		}
		info.units = uint16(units)
		table[ClassOf(size)] = info
	}
	return table
}()

func UnitsFor(size int) int { return (size + UnitSize - 1) >> UnitShift }

func (c Class) Size() int   { return int(classes[c].size) }
func (c Class) Valid() bool { return c != 0 && c <= ExactClass }

// divides reports whether n, which is under 2^32, is a multiple of the class's size, by
// the test of Lemire, Kaser and Kurz. It is false for ExactClass.
func (c Class) divides(n int) bool { return uint64(n)*classes[c].inverse < classes[c].inverse }

// Whole reports whether a block of this class fills its span.
func (c Class) Whole() bool { return c.Size()%UnitSize == 0 }

// SpanUnits returns the length of span that wastes little.
func (c Class) SpanUnits() int { return int(classes[c].units) }

// Small reports whether the class's entries lie outside the metadata's fixed part.
func (c Class) Small() bool { return classes[c].table != largeTable }
