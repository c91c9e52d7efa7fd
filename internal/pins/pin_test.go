package pins

import (
	"testing"
	"unsafe"
)

func TestAHitTouchesOneCacheLineOfItsPin(t *testing.T) {
	p := new(Pin)
	first, last := unsafe.Offsetof(p.Local), unsafe.Offsetof(p.watched)+unsafe.Sizeof(p.watched)-1
	if first/64 != last/64 || unsafe.Sizeof(*p)%64 != 0 {
		t.Fatalf("the hot fields lie at %d to %d of %d bytes", first, last, unsafe.Sizeof(*p))
	}
}
