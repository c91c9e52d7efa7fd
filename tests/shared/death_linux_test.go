package shared

import (
	"bytes"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/mcapool/mcapool/internal/core"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
)

func TestADeadPeersMemoryReturnsWhenAPeerJoins(t *testing.T) {
	o := fresh(t)
	pool, victim := open(t, o), join(t, o)
	for _, size := range []int{64, 1000, 5000, mib} {
		victim.do(request{Op: opAlloc, Size: size})
		victim.produce(opShare, size, 1)
	}
	if s := stats(t, pool); s.LiveBuffers != 8 {
		t.Fatalf("before the death: %+v, want 8 buffers", s)
	}
	victim.kill()
	join(t, o)
	if s := stats(t, pool); s.LiveBuffers != 0 || s.Recoveries != 1 || s.Peers != 2 {
		t.Errorf("after the join: %+v, want no buffers, 1 recovery and 2 peers", s)
	}
	wantRoom(t, pool, o.Size)
}

func TestADeadPeersMemoryReturnsBeforeARefusal(t *testing.T) {
	for _, size := range []int{64, 4 * mib} {
		o := fresh(t)
		pool, victim := open(t, o), join(t, o)
		victim.do(request{Op: opAlloc, Size: o.Size})
		wantRoom(t, pool, 0)
		victim.kill()
		_, err := pool.Alloc(size, 0)
		testenv.Must(t, err)
	}
}

func TestAllocZeroedClearsWhatADeadPeerWrote(t *testing.T) {
	for name, c := range map[string]struct{ survivor, persist, trim bool }{
		"for a survivor":          {survivor: true},
		"after Trim":              {survivor: true, trim: true},
		"in a persistent segment": {persist: true},
		"in an abandoned segment": {},
	} {
		for _, size := range []int{4096, mib} {
			t.Run(fmt.Sprint(name, "/", size), func(t *testing.T) {
				o := fresh(t)
				o.Persist = c.persist
				victim := join(t, o)
				var pool mpool.Mpool
				if c.survivor {
					pool = open(t, o)
				}
				for _, written := range []int{64, 4096, 70_000, mib} {
					victim.do(request{Op: opAlloc, Size: written, Fill: 7})
				}
				if victim.kill(); pool == nil {
					pool = open(t, o)
				}
				if c.trim {
					testenv.Must(t, mpool.Trim(pool))
				}
				for range o.Size / size {
					b, err := mpool.AllocZeroed(pool, size, 0)
					testenv.Must(t, err)
					if n := size - bytes.Count(b.Bytes(), []byte{0}); n > 0 {
						t.Fatalf("%d bytes of %v are not zero", n, b)
					}
				}
			})
		}
	}
}

func TestAllocContextSleepsUntilAnotherProcessMakesRoom(t *testing.T) {
	for name, makeRoom := range map[string]func(*peer){
		"by freeing": func(p *peer) { p.do(request{Op: opFree}) },
		"by leaving": func(p *peer) { testenv.WantError(p.t, p.try(request{Op: opFinalize}), mpool.ErrLeak) },
		"by dying":   (*peer).kill,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const wait = time.Second
			o := fresh(t)
			holder, waiter := join(t, o), start(t)
			holder.do(request{Op: opAlloc, Size: o.Size, Fill: 1})
			before := waiter.do(request{Op: opOpen, Options: o}).CPU
			waiter.send(request{Op: opAlloc, Size: 4096, Fill: 2})
			time.Sleep(wait)
			holder.do(request{Op: opVerify, Fill: 1})
			makeRoom(holder)
			if used := waiter.await().CPU - before; used > wait/10 {
				t.Errorf("waiting for %v took %v of CPU time", wait, used)
			}
		})
	}
}

// A sleeper also polls, so only a wait shorter than one poll shows that it was woken.
func TestAFreeWakesASleeperInAnotherProcess(t *testing.T) {
	o := fresh(t)
	holder, waiter := join(t, o), join(t, o)
	for range 100 {
		holder.do(request{Op: opAlloc, Size: o.Size})
		began := time.Now()
		waiter.send(request{Op: opAlloc, Size: 64})
		time.Sleep(core.PollInterval / 2)
		holder.do(request{Op: opFree})
		waiter.await()
		if time.Since(began) < core.PollInterval {
			return
		}
		waiter.do(request{Op: opFree})
	}
	t.Error("the sleeper never returned before its next poll")
}

func TestAStoppedPeerKeepsItsMemoryAndBlocksNobody(t *testing.T) {
	o := fresh(t)
	pool, sleeper := open(t, o), join(t, o)
	sleeper.do(request{Op: opAlloc, Size: mib, Fill: 7})
	sleeper.stop()
	join(t, o)
	wantRoom(t, pool, 3*mib)
	testenv.Must(t, sleeper.cmd.Process.Signal(syscall.SIGCONT))
	sleeper.do(request{Op: opVerify, Fill: 7})
	sleeper.do(request{Op: opFree})
	wantRoom(t, pool, o.Size)
}

func TestAnImportedBufferSurvivesItsProducer(t *testing.T) {
	for _, how := range []operation{opShare, opTransfer} {
		o := fresh(t)
		pool, producer, consumer := open(t, o), join(t, o), join(t, o)
		consumer.do(request{Op: opImport, Handle: producer.produce(how, mib, 9)})
		producer.kill()
		wantRoom(t, pool, 3*mib)
		consumer.do(request{Op: opVerify, Fill: 9})
		consumer.kill()
		wantRoom(t, pool, o.Size)
	}
}

func TestATransferWithoutTTLOutlivesItsSender(t *testing.T) {
	o := fresh(t)
	pool, sender := open(t, o), join(t, o)
	h := sender.produce(opTransfer, mib, 3)
	sender.kill()
	wantRoom(t, pool, 3*mib)
	join(t, o).consume(h, 3)
	wantRoom(t, pool, o.Size)
}

func TestTransitTTLReclaimsWhatNobodyImported(t *testing.T) {
	const ttl = 300 * time.Millisecond
	for name, ttls := range map[string]struct{ creator, sender time.Duration }{
		"the creator's":                   {ttl, 0},
		"the sender's over the creator's": {time.Hour, ttl},
	} {
		t.Run(name, func(t *testing.T) {
			o := fresh(t)
			o.TransitTTL = ttls.creator
			creator := join(t, o)
			o.TransitTTL = ttls.sender
			sender := join(t, o)
			sent := time.Now()
			h := sender.produce(opTransfer, o.Size, 1)
			creator.do(request{Op: opAlloc, Size: 64})
			if waited := time.Since(sent); waited < ttl {
				t.Errorf("the transfer was reclaimed after %v, want %v", waited, ttl)
			}
			testenv.WantError(t, creator.try(request{Op: opImport, Handle: h}), mpool.ErrStale, "expired")
		})
	}
}

func TestPeersWithTheSamePIDInDifferentNamespacesAreToldApart(t *testing.T) {
	testenv.Namespaces(t)
	o := fresh(t)
	a, b := join(t, o, inNamespace(syscall.CLONE_NEWPID)), join(t, o, inNamespace(syscall.CLONE_NEWPID))
	pool := open(t, o)
	for _, p := range []*peer{a, b} {
		if pid := p.do(request{Op: opAlloc, Size: mib, Fill: 5}).PID; pid != 1 {
			t.Fatalf("the peer has PID %d, want 1", pid)
		}
	}
	wantRoom(t, pool, 2*mib)
	a.kill()
	wantRoom(t, pool, 3*mib)
	b.do(request{Op: opVerify, Fill: 5})
	wantMeeting(t, b, join(t, o, inNamespace(syscall.CLONE_NEWPID)), true)
}
