package providers

import (
	"os"
	"testing"
)

func TestUnpinOnFreeMattersOnlyToAPluginThatPins(t *testing.T) {
	for pin, apart := range map[string]bool{"on": true, "off": false} {
		o := options("memfd", params{"memfd.pin": pin})
		o.Pool.UnpinOnFree = true
		pool, page := open(t, o), uintptr(os.Getpagesize())
		if a, b := hold(t, pool, 64).Addr(), hold(t, pool, 64).Addr(); (a/page != b/page) != apart {
			t.Errorf("with memfd.pin %s, two small buffers are at %#x and %#x", pin, a, b)
		}
	}
}
