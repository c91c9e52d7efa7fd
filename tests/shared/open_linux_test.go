package shared

import (
	"io/fs"
	"os"
	"testing"

	"github.com/mcapool/mcapool/config"
	"github.com/mcapool/mcapool/internal/sys"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/registry"
)

func startMany(t *testing.T, n int) []*peer {
	t.Helper()
	peers := make([]*peer, n)
	for i := range peers {
		peers[i] = start(t)
	}
	return peers
}

// atOnce has all the peers work on the request at the same time.
func atOnce(peers []*peer, q request) {
	for _, p := range peers {
		p.send(q)
	}
	for _, p := range peers {
		p.await()
	}
}

func TestProcessesThatRaceToOpenOneNameAllMeet(t *testing.T) {
	o, peers := fresh(t), startMany(t, 16)
	for range 20 {
		atOnce(peers, request{Op: opOpen, Options: o})
		for i, p := range peers {
			wantMeeting(t, p, peers[(i+1)%len(peers)], true)
		}
		atOnce(peers, request{Op: opFinalize})
		wantEmpty(t, o.Dir)
	}
}

func TestProcessesThatOpenWhileTheLastPeerLeavesAllMeet(t *testing.T) {
	o, peers := fresh(t), startMany(t, 5)
	o.Size = mib
	leaver, comers := peers[0], peers[1:]
	for range 100 {
		leaver.do(request{Op: opOpen, Options: o})
		leaver.send(request{Op: opFinalize})
		atOnce(comers, request{Op: opOpen, Options: o})
		leaver.await()
		for _, p := range comers[1:] {
			wantMeeting(t, comers[0], p, true)
		}
		atOnce(comers, request{Op: opFinalize})
		wantEmpty(t, o.Dir)
	}
}

func TestANameLeadsToItsLiveSegmentWhilePeersComeAndGo(t *testing.T) {
	for _, n := range []int{2, 8} {
		o := fresh(t)
		o.Size = mib
		atOnce(startMany(t, n), request{Op: opRejoin, Options: o, Count: 800 / n})
		wantEmpty(t, o.Dir)
	}
}

func TestOpenGivesUpOnAProcessThatKeepsTheSegmentToItself(t *testing.T) {
	t.Parallel()
	o := abandoned(t, true)
	meta, err := os.OpenFile(metaPath(o), os.O_RDWR, 0)
	testenv.Must(t, err)
	const presenceByte = 0 // what a creator that is stopped has locked
	_, err = sys.SetLock(meta, presenceByte, sys.Exclusive)
	testenv.Must(t, err)
	comer := start(t)
	testenv.WantError(t, comer.try(request{Op: opOpen, Options: o}), mpool.ErrUnavailable, metaPath(o), "stopped")
	testenv.Must(t, meta.Close())
	comer.do(request{Op: opOpen, Options: o})
}

func TestPeer513IsRefusedUntilAnotherDies(t *testing.T) {
	o, peers := fresh(t), startMany(t, 32)
	for range 512 / len(peers) {
		atOnce(peers, request{Op: opOpen, Options: o})
	}
	testenv.WantError(t, refusal(o), mpool.ErrUnavailable, "512", "finalize")
	wantMeeting(t, peers[0], peers[31], true)
	peers[0].kill()
	if s := stats(t, open(t, o)); s.Peers != 512-16+1 {
		t.Errorf("%d peers after 16 died and 1 joined, want 497", s.Peers)
	}
}

func TestAttachingTakesTheSegmentsSizeAndRefusesAnother(t *testing.T) {
	o := fresh(t)
	creator := join(t, o)
	o.Size = 8 * mib
	testenv.WantError(t, refusal(o), mpool.ErrInvalid, "sm.size", "8 MiB", "4 MiB")
	o.Size = 0
	wantRoom(t, open(t, o), 4*mib)
	wantMeeting(t, creator, join(t, o), true)
}

func TestAttachOnlyNeverCreates(t *testing.T) {
	o := fresh(t)
	attach := o
	attach.AttachOnly = true
	testenv.WantError(t, refusal(attach), mpool.ErrUnavailable, o.Dir, `"pool"`, "sm.create")
	wantEmpty(t, o.Dir)
	wantMeeting(t, join(t, o), join(t, attach), true)
}

func TestASegmentWhosePeersAllDiedIsReplaced(t *testing.T) {
	o := fresh(t)
	victim := join(t, o)
	h := victim.produce(opTransfer, mib, 1)
	victim.kill()
	o.Size = 8 * mib
	pool := open(t, o)
	_, err := mpool.Import(pool, h)
	testenv.WantError(t, err, mpool.ErrStale)
	wantRoom(t, pool, o.Size)
}

func TestAPersistentSegmentKeepsItsTransfersWithoutPeers(t *testing.T) {
	for place, dir := range map[string]string{"tmpfs": fresh(t).Dir, "temporary directory": t.TempDir()} {
		t.Run(place, func(t *testing.T) {
			o := fresh(t)
			o.Dir, o.Persist = dir, true
			sender := join(t, o)
			h := sender.produce(opTransfer, mib, 4)
			sender.do(request{Op: opFinalize})
			o.Persist = false // the creator's choice holds
			join(t, o).do(request{Op: opFinalize})
			join(t, o).consume(h, 4)
		})
	}
}

func TestPersistCannotBeAddedByALaterPeer(t *testing.T) {
	o := fresh(t)
	join(t, o)
	o.Persist = true
	testenv.WantError(t, refusal(o), mpool.ErrInvalid, "sm.persist")
}

func TestConfiguredParametersReachTheSegment(t *testing.T) {
	o := fresh(t)
	cfg, err := config.Load(config.Set("mpool", "sm"), config.Set("mpool_sm_dir", o.Dir), config.Set("mpool_sm_name", o.Name),
		config.Set("mpool_sm_size", "4M"), config.Set("mpool_sm_mode", "0666"), config.Set("mpool_sm_persist", "true"),
		config.Set("mpool_sm_on_demand", "true"))
	testenv.Must(t, err)
	pool, err := registry.Open(cfg, "")
	testenv.Must(t, err)
	if s := stats(t, pool); s.CapacityBytes != 4*mib || s.CommittedBytes != 0 {
		t.Errorf("%+v, want 4 MiB of which nothing is committed", s)
	}
	testenv.Must(t, pool.Finalize())
	info, err := os.Stat(dataPath(o))
	testenv.Must(t, err)
	if info.Mode().Perm() != fs.FileMode(0o666) {
		t.Errorf("the mode is %v, want 0666 whatever the umask", info.Mode())
	}
}
