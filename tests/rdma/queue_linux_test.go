package rdma_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"testing"

	"github.com/mcapool/mcapool/internal/testenv"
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
	guest(t)
	for name, dir := range map[string]string{"tmpfs": "/dev/shm", "HugePages": "/dev/hugepages"} {
		t.Run(name, func(t *testing.T) {
			near := open(t, "")
			far := open(t, fmt.Sprintf("components=sm registrar=rdma access=remote_write sm.size=4M sm.dir=%s sm.name=rdma-queue-%d", dir, os.Getpid()))
			link, source := connect(t, near, far), alloc(t, near)
			s, err := queue.OpenSender(far, "frames", queue.Options{})
			testenv.Must(t, err)
			b, err := s.Alloc(t.Context(), payload)
			testenv.Must(t, err)
			testenv.Must(t, link.Write(source.key, fill(t, b).key))
			testenv.Must(t, s.Send(t.Context(), b, nil))

			want := sha256.Sum256(source.bytes)
			receiver := testenv.Child(t, "receiver", "frames")
			testenv.Must(t, sm.Export(far, receiver))
			if out, err := receiver.CombinedOutput(); err != nil || string(out) != fmt.Sprintf("%x", want) {
				t.Fatalf("the receiver says %s (error: %v), want %x", out, err, want)
			}

			// The message comes again, in a buffer that the device can read.
			r, err := queue.OpenReceiver(far, "frames", queue.Options{})
			testenv.Must(t, err)
			m, err := r.TryReceive()
			testenv.Must(t, err)
			key, pinned := m.Buffer.Registration()
			if m.Delivery != 2 || !pinned {
				t.Fatalf("delivery %d has a registration: %v, want delivery 2 with one", m.Delivery, pinned)
			}
			target := alloc(t, far)
			testenv.Must(t, connect(t, far, far).Write(key, target.key))
			if got := sha256.Sum256(target.bytes); got != want {
				t.Errorf("the device read %x from the message, want %x", got, want)
			}
			testenv.Must(t, m.Ack())
		})
	}
}
