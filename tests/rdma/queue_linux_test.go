package rdma_test

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
	"github.com/mcapool/mcapool/mpool/sm"
)

// printMessageDigest hashes a message in place, in a process that opens no device, and exits with no Ack.
func printMessageDigest(name string) error {
	pool, err := sm.Inherit()
	if err != nil {
		return err
	}
	r, err := queue.OpenReceiver(pool, name, queue.Options{AttachOnly: true})
	if err != nil {
		return err
	}
	m, err := r.TryReceive()
	if err == nil {
		fmt.Printf("%x", sha256.Sum256(m.Buffer.Bytes()))
	}
	return err
}

func TestGuestAQueueCarriesWhatTheDeviceWrote(t *testing.T) {
	onRegisteredPools(t, func(t *testing.T, near, far mpool.Mpool) {
		t.Helper()
		link, source := connect(t, near, far), alloc(t, near)
		s, err := queue.OpenSender(far, "frames", queue.Options{})
		testenv.Must(t, err)
		b, err := s.Alloc(t.Context(), payload)
		testenv.Must(t, err)
		testenv.Must(t, link.Write(source.key, fill(t, b).key))
		testenv.Must(t, s.Send(t.Context(), b, nil))

		want := sha256.Sum256(source.bytes)
		wantChildDigest(t, far, want, "receiver", "frames")
		r, err := queue.OpenReceiver(far, "frames", queue.Options{})
		testenv.Must(t, err)
		m, err := r.TryReceive()
		if err != nil || m.Delivery != 2 {
			t.Fatalf("got delivery %d (error: %v), want the message again", m.Delivery, err)
		}
		wantDeviceDigest(t, far, want, m.Buffer)
		testenv.Must(t, m.Ack())
	})
}
