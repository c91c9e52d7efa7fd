package raw

import (
	"reflect"
	"testing"

	"github.com/mcapool/mcapool/mpool"
)

// samePrefix checks that mirror begins with public's fields, following pointers.
func samePrefix(t *testing.T, public, mirror reflect.Type) {
	t.Helper()
	if public.Kind() != mirror.Kind() {
		t.Fatalf("%v is mirrored by %v", public, mirror)
	}
	switch public.Kind() {
	case reflect.Pointer:
		samePrefix(t, public.Elem(), mirror.Elem())
	case reflect.Struct:
		for i := range public.NumField() {
			p, m := public.Field(i), mirror.Field(i)
			if p.Offset != m.Offset {
				t.Fatalf("%v.%s is at %d and its mirror at %d", public, p.Name, p.Offset, m.Offset)
			}
			samePrefix(t, p.Type, m.Type)
		}
	}
}

func TestMirrorsMatchThePublicTypes(t *testing.T) {
	for public, mirror := range map[reflect.Type]reflect.Type{
		reflect.TypeFor[mpool.Buffer]():       reflect.TypeFor[Buffer](),
		reflect.TypeFor[mpool.Registration](): reflect.TypeFor[Registration](),
		reflect.TypeFor[mpool.Handle]():       reflect.TypeFor[Handle](),
	} {
		if public.Size() != mirror.Size() {
			t.Fatalf("%v has %d bytes and its mirror %d", public, public.Size(), mirror.Size())
		}
		samePrefix(t, public, mirror)
	}
}
