package adapt

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"sync"
	"unsafe"

	"github.com/mcapool/mcapool/internal/raw"
	"github.com/mcapool/mcapool/mpool"
)

// MakeSlice allocates n zero elements, as make does. It also returns their
// buffer, to free or share. T must be a type that [Slice] accepts.
func MakeSlice[T any](pool mpool.Mpool, n int) ([]T, mpool.Buffer, error) {
	t := reflect.TypeFor[T]()
	if err := checkElement(t); err != nil {
		return nil, mpool.Buffer{}, err
	}
	size := int(t.Size())
	switch {
	case pool == nil:
		return nil, mpool.Buffer{}, fmt.Errorf("%w: the pool is nil: check the error from Open", mpool.ErrInvalid)
	case mpool.IsOpaque(pool):
		return nil, mpool.Buffer{}, errOpaque
	case n < 0:
		return nil, mpool.Buffer{}, fmt.Errorf("%w: MakeSlice got the negative length %d", mpool.ErrInvalid, n)
	case n > math.MaxInt/size:
		return nil, mpool.Buffer{}, fmt.Errorf("%w: the size of %d elements of %v overflows an int", mpool.ErrTooLarge, n, t)
	}
	// The default alignment is wider than any Go type's.
	b, err := mpool.AllocZeroed(pool, n*size, 0)
	if err != nil {
		return nil, mpool.Buffer{}, fmt.Errorf("allocating %d elements of %v: %w", n, t, err)
	}
	if isOpaque(b) {
		return nil, mpool.Buffer{}, errors.Join(errOpaque, pool.Free(b))
	}
	return view[T](b, n), b, nil
}

// Slice returns b's memory as elements of T, without copying. The slice must not
// be used once the hold has ended.
//
// The garbage collector does not scan pool memory, so a T with a pointer, string,
// slice, map, channel, function or interface anywhere in it is [mpool.ErrInvalid].
// So is a T of size 0, and a buffer that is not a whole number of aligned elements.
// A buffer of a pool that [mpool.IsOpaque] is [errors.ErrUnsupported].
func Slice[T any](b mpool.Buffer) ([]T, error) {
	t := reflect.TypeFor[T]()
	if err := checkElement(t); err != nil {
		return nil, err
	}
	if isOpaque(b) {
		return nil, errOpaque
	}
	have, size := len(b.Bytes()), int(t.Size())
	if have%size != 0 {
		return nil, fmt.Errorf("%w: a buffer of %d bytes is not a whole number of %v: allocate a multiple of %d",
			mpool.ErrInvalid, have, t, size)
	}
	if b.Addr()%uintptr(t.Align()) != 0 {
		return nil, fmt.Errorf("%w: the buffer at %#x is not aligned for %v: allocate it with an alignment of %d",
			mpool.ErrInvalid, b.Addr(), t, t.Align())
	}
	return view[T](b, have/size), nil
}

// isOpaque asks a buffer, since a wrapper without Unwrap hides that its pool is opaque.
func isOpaque(b mpool.Buffer) bool {
	origin := raw.OpenBuffer(b).Origin
	return origin != nil && origin.Clear != nil
}

func view[T any](b mpool.Buffer, n int) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b.Bytes()))), n)
}

// accepted holds the reflect.Types that passed checkElement, since walking a
// struct costs more than an allocation.
var accepted sync.Map

func checkElement(t reflect.Type) error {
	if _, ok := accepted.Load(t); ok {
		return nil
	}
	if path, pointer := findPointer(t); pointer != nil {
		return fmt.Errorf("%w: pool memory cannot hold %v, because element%s has the type %v and the garbage collector "+
			"would not see its pointer: use numbers, arrays and offsets", mpool.ErrInvalid, t, path, pointer)
	}
	if t.Size() == 0 {
		return fmt.Errorf("%w: %v has the size 0 and needs no pool: use make", mpool.ErrInvalid, t)
	}
	accepted.Store(t, nil)
	return nil
}

// findPointer returns the first part of t that holds a pointer and the selectors
// that lead to it, or nil.
func findPointer(t reflect.Type) (path string, pointer reflect.Type) {
	switch t.Kind() {
	case reflect.Bool, reflect.Uintptr,
		reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64,
		reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64,
		reflect.Float32, reflect.Float64, reflect.Complex64, reflect.Complex128:
		return "", nil
	case reflect.Array:
		if t.Len() == 0 {
			return "", nil
		}
		path, pointer = findPointer(t.Elem())
		return "[0]" + path, pointer
	case reflect.Struct:
		for field := range t.Fields() {
			if path, pointer = findPointer(field.Type); pointer != nil {
				return "." + field.Name + path, pointer
			}
		}
		return "", nil
	}
	return "", t
}
