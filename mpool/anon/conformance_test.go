package anon_test

import (
	"testing"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/mpooltest"
)

func TestConformance(t *testing.T) {
	for _, c := range []struct {
		name   string
		capped bool
		pool   base.Options
	}{
		{"bucket", false, base.Options{}},
		{"bucket,capped", true, base.Options{}},
		{"bucket,capped,mlock", true, base.Options{Registrar: base.Mlock()}},
		{"direct", false, base.Options{Allocator: base.Direct}},
		{"direct,capped", true, base.Options{Allocator: base.Direct}},
		{"direct,capped,mlock", true, base.Options{Allocator: base.Direct, Registrar: base.Mlock()}},
	} {
		t.Run(c.name, func(t *testing.T) {
			mpooltest.Run(t, mpooltest.Config{Open: func(t *testing.T, size int) mpool.Mpool {
				t.Helper()
				options := anon.Options{Pool: c.pool}
				if c.capped {
					options.Size = size
				}
				p, err := anon.Open(options)
				if err != nil {
					t.Fatal(err)
				}
				// The suite would skip its full-pool checks if the cap went unreported.
				if s, err := mpool.StatsOf(p); err != nil || s.CapacityBytes != int64(options.Size) {
					t.Fatalf("StatsOf = %+v, %v, want a capacity of %d", s, err, options.Size)
				}
				return p
			}})
		})
	}
}
