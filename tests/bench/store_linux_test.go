package bench

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"unsafe"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/mpool/store"
)

var boostFind = program{source: "boost_find.cpp", pkg: "libboost-dev", header: "boost/version.hpp", compiler: "g++", least: 200_000}

// BenchmarkStore has each process get and free the buffers of names that it picks at random.
func BenchmarkStore(b *testing.B) {
	boost := boostFind.builder(b)
	for _, c := range []struct{ names, processes int }{{10_000, 1}, {100_000, 1}, {100_000, 2}} {
		b.Run(fmt.Sprintf("names=%d/processes=%d", c.names, c.processes), func(b *testing.B) {
			needProcessors(b, c.processes)
			b.Run("pool=boost-tree", func(b *testing.B) { boost(b).measure(b, c.processes, c.names, 1) })
			b.Run("pool=boost-hash", func(b *testing.B) { boost(b).measure(b, c.processes, c.names, 2) })
			b.Run("pool=sm", func(b *testing.B) {
				pool, err := sm.Open(sm.Options{Backing: sm.Memfd, Size: 128 << 20, OnDemand: true})
				opened(b, pool, err)
				storeNames(b, pool, c.names)
				get, err := getter(pool)
				if err != nil {
					b.Fatal(err)
				}
				loops := []func(n int) error{func(n int) error { return get(n, c.names) }}
				for len(loops) < c.processes {
					there := startPartner(b, pool, "get", c.names, "")
					loops = append(loops, func(n int) error { return errors.Join(there.begin(n), there.wait()) })
				}
				timeLoop(b, c.processes, 2*c.names, func(i, n int) error { return loops[i](n) })
			})
		})
	}
}

// nameOf spells a name of 16 letters, which lasts until the next call with that buffer.
func nameOf(buffer *[16]byte, i uint64) string {
	bits := i * 0x9e3779b97f4a7c15
	for at := range buffer {
		buffer[at], bits = byte('a'+bits%16), bits>>4
	}
	return unsafe.String(&buffer[0], len(buffer))
}

func storeNames(b *testing.B, pool mpool.Mpool, names int) {
	b.Helper()
	s, err := store.Open(pool)
	var name [16]byte
	for i := 0; i < names && err == nil; i++ {
		var buffer mpool.Buffer
		if buffer, err = pool.Alloc(64, 0); err == nil {
			err = errors.Join(s.Put(nameOf(&name, uint64(i)), buffer, nil), pool.Free(buffer))
		}
	}
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		for i := range names {
			if err := s.Delete(nameOf(&name, uint64(i))); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func getter(pool mpool.Mpool) (func(n, names int) error, error) {
	s, err := store.Open(pool)
	random := uint64(os.Getpid())
	return func(n, names int) error {
		var name [16]byte
		for range n {
			random = random*6364136223846793005 + 1
			buffer, _, err := s.Get(nameOf(&name, (random>>32)*uint64(names)>>32))
			if err == nil {
				err = pool.Free(buffer)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}, err
}
