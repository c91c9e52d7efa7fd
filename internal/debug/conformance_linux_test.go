package debug_test

import (
	"os"
	"testing"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/mpooltest"
	"github.com/mcapool/mcapool/mpool/sm"
)

var privateKinds = map[string]base.Options{
	"bucket":       {Debug: true},
	"bucket,mlock": {Debug: true, Registrar: base.Mlock()},
	"direct":       {Debug: true, Allocator: base.Direct},
	"direct,mlock": {Debug: true, Allocator: base.Direct, Registrar: base.Mlock()},
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func segment(t *testing.T, size int) sm.Options {
	dir := must(os.MkdirTemp("/dev/shm", "mcapool-test-"))
	t.Cleanup(func() { ok(t, os.RemoveAll(dir)) })
	return sm.Options{Name: "debug", Dir: dir, Size: size}
}

func join(options sm.Options, debug bool) mpool.Mpool {
	options.Pool.Debug = debug
	return must(sm.Open(options))
}

func TestPrivatePoolsConform(t *testing.T) {
	for name, options := range privateKinds {
		t.Run(name, func(t *testing.T) {
			mpooltest.Run(t, mpooltest.Config{Open: func(_ *testing.T, size int) mpool.Mpool {
				return must(anon.Open(anon.Options{Size: size, Pool: options}))
			}})
		})
	}
}

func TestSharedPoolsConformWhicheverPeerIsInDebugMode(t *testing.T) {
	for name, debug := range map[string][2]bool{"both": {true, true}, "first": {true, false}, "second": {false, true}} {
		t.Run(name, func(t *testing.T) {
			opened := map[mpool.Mpool]sm.Options{}
			open := func(options sm.Options, debug bool) mpool.Mpool {
				p := join(options, debug)
				opened[p] = options
				return p
			}
			mpooltest.Run(t, mpooltest.Config{
				Open:   func(t *testing.T, size int) mpool.Mpool { return open(segment(t, size), debug[0]) },
				Attach: func(_ *testing.T, p mpool.Mpool) mpool.Mpool { return open(opened[p], debug[1]) },
			})
		})
	}
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
