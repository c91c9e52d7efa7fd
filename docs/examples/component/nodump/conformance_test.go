//go:build linux

package nodump_test

import (
	"testing"

	"github.com/mcapool/mcapool/docs/examples/component/nodump"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/mpooltest"
)

func TestConformance(t *testing.T) {
	mpooltest.Run(t, mpooltest.Config{Open: func(t *testing.T, size int) mpool.Mpool {
		pool, err := nodump.Open(nodump.Options{Size: size, Fork: nodump.Wipe})
		if err != nil {
			t.Fatal(err)
		}
		return pool
	}})
}
