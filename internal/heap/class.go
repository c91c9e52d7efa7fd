package heap

import "math/bits"

// class is a block size: the multiples of 64 up to 1 KiB, then eight sizes to
// each doubling, so that rounding adds at most an eighth. The numbering is
// part of the stored format.
type class uint8

const (
	maxClassSize = 64 << 20
	// exactClass is a span with one block that fills it. It serves what is too
	// large for any other class, and what would not fit if it were rounded up.
	exactClass class = 145
	numClasses       = int(exactClass) + 1

	// From this size on, every class is a whole number of units.
	largeSize = 8 * UnitSize
)

// classOf returns the least class that holds size, which is in [1, maxClassSize].
// If size is a multiple of a power of two, so is the class's size.
func classOf(size int) class {
	n := uint(size - 1)
	shift := uint(bits.Len(n|512)) - 4
	return class(shift*8 + n>>(shift&63) - 47)
}

type classInfo struct {
	size       uint32 // 0 for exactClass and for numbers that are no class
	reciprocal uint32 // divides an offset within a unit by size
	units      uint16 // the span length that wastes little
	table      uint8
}

var classes = func() (table [256]classInfo) {
	for size := minAlign; size <= maxClassSize; size += max(minAlign, 1<<bits.Len(uint(size))>>4) {
		info := classInfo{size: uint32(size), table: largeTable}
		if size < 512 {
			info.table = smallTable
		} else if size < 4096 {
			info.table = mediumTable
		}
		if size < UnitSize {
			info.reciprocal = uint32((1<<32 + size - 1) / size)
		}
		units := unitsFor(size)
		for units*UnitSize%size > units*UnitSize/16 {
			units++
		}
		info.units = uint16(units)
		table[classOf(size)] = info
	}
	return table
}()

func unitsFor(size int) int { return (size + UnitSize - 1) >> unitShift }

func (c class) size() int   { return int(classes[c].size) }
func (c class) valid() bool { return c != 0 && c <= exactClass }

// whole reports whether a block of this class fills its span.
func (c class) whole() bool { return c.size()%UnitSize == 0 }
