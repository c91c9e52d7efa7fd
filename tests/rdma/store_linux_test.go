package rdma_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
	"github.com/mcapool/mcapool/mpool/store"
)

// rename gives a buffer another name, in a process that opens no device, and exits with its hold.
func rename(from, to string) error {
	pool, err := sm.Inherit()
	if err != nil {
		return err
	}
	names, err := store.Open(pool)
	if err != nil {
		return err
	}
	b, _, err := names.Get(from)
	if err != nil {
		return err
	}
	fmt.Printf("%x", sha256.Sum256(b.Bytes()))
	return errors.Join(names.Put(to, b, nil), names.Delete(from))
}

func TestGuestANameKeepsWhatTheDeviceWrote(t *testing.T) {
	onRegisteredPools(t, func(t *testing.T, near, far mpool.Mpool) {
		t.Helper()
		source := alloc(t, near)
		names, err := store.Open(far)
		testenv.Must(t, err)
		b, err := far.Alloc(payload, 0)
		testenv.Must(t, err)
		testenv.Must(t, connect(t, near, far).Write(source.key, fill(t, b).key))
		testenv.Must(t, errors.Join(names.Put("old", b, nil), far.Free(b)))

		want := sha256.Sum256(source.bytes)
		wantChildDigest(t, far, want, "renamer", "old", "new")
		b, _, err = names.Get("new")
		testenv.Must(t, err)
		wantDeviceDigest(t, far, want, b)
		testenv.Must(t, errors.Join(far.Free(b), names.Delete("new")))
	})
}
