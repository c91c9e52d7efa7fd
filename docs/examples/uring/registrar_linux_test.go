package main

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/mpooltest"
)

func open(t *testing.T, size int, allocator base.Allocator) mpool.Mpool {
	t.Helper()
	testenv.NeedIOUring(t)
	r, err := openRegistrar()
	testenv.Must(t, err)
	pool, err := anon.Open(anon.Options{Size: size, Pool: base.Options{Allocator: allocator, Registrar: r, CloseRegistrar: true}})
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, pool.Finalize()) })
	return pool
}

func TestConformance(t *testing.T) {
	mpooltest.Run(t, mpooltest.Config{Open: func(t *testing.T, size int) mpool.Mpool {
		t.Helper()
		return open(t, size, base.Bucket)
	}})
}

func TestTheKernelReadsIntoASlotWhileItIsPinned(t *testing.T) {
	contents := make([]byte, 600_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(contents) // never fails
	name := filepath.Join(t.TempDir(), "data")
	testenv.Must(t, os.WriteFile(name, contents, 0o600))
	file, err := os.Open(name)
	testenv.Must(t, err)
	defer func() { testenv.Must(t, file.Close()) }()

	for _, allocator := range []base.Allocator{base.Bucket, base.Direct} {
		pool := open(t, 0, allocator)
		ring := base.RegistrarOf(pool).(*registrar)
		read := func(mem []byte, pin mpool.Registration) {
			t.Helper()
			if n, err := ring.readFixed(file, mem, pin.LKey()); err != nil || n != len(mem) || !bytes.HasPrefix(contents, mem) {
				t.Fatalf("%s: read %d of %d bytes into slot %d, or the wrong ones: %v", allocator, n, len(mem), pin.LKey(), err)
			}
		}
		var held []mpool.Buffer
		for _, size := range []int{100, len(contents), len(contents), 100} { // more than one region holds
			b, err := pool.Alloc(size, 0)
			testenv.Must(t, err)
			pin, _ := b.Registration()
			read(b.Bytes(), pin)
			held = append(held, b)
		}
		for _, b := range held {
			testenv.Must(t, pool.Free(b))
		}

		mem := make([]byte, 5000)
		pin, err := pool.Register(mem, mpool.LocalWrite)
		testenv.Must(t, err)
		read(mem, pin)
		testenv.Must(t, pool.Deregister(pin))
		_, err = ring.readFixed(file, mem, pin.LKey())
		testenv.WantError(t, err, unix.EFAULT)
	}
}

func TestAFullTableIsAShortage(t *testing.T) {
	pool := open(t, 0, base.Direct)
	r := base.RegistrarOf(pool).(*registrar)
	for slot := 1; slot < slots; slot++ {
		r.used[slot] = true
	}
	b, err := pool.Alloc(1, 0)
	testenv.Must(t, err)
	_, err = pool.Alloc(1, 0)
	testenv.WantError(t, err, mpool.ErrNoMemory, "fixed buffers")
	testenv.Must(t, pool.Free(b))
	b, err = pool.Alloc(1, 0)
	testenv.Must(t, errors.Join(err, pool.Free(b)))
}
