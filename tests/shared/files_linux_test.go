package shared

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/mcapool/mcapool/internal/shmfile"
	"github.com/mcapool/mcapool/internal/testenv"
	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/sm"
)

func TestAHandleFromAHistoryThatWasUndoneIsStale(t *testing.T) {
	for name, how := range map[string]operation{"Transfer": opTransfer, "Share": opShare} {
		t.Run(name, func(t *testing.T) {
			o := fresh(t)
			o.MaxSize, o.Persist = o.Size, true
			p := join(t, o)
			stored := p.produce(opTransfer, 100, 's')
			p.do(request{Op: opFinalize})
			meta, data := read(t, metaPath(o)), read(t, dataPath(o))

			var handles []mpool.Handle
			for _, content := range []byte("12") {
				testenv.Must(t, errors.Join(os.WriteFile(metaPath(o), meta, 0o600), os.WriteFile(dataPath(o), data, 0o600)))
				p := join(t, o)
				p.consume(stored, 's')
				h := p.produce(how, 100, content)
				for _, undone := range handles {
					testenv.WantError(t, p.try(request{Op: opImport, Handle: undone}), mpool.ErrStale)
				}
				handles = append(handles, h)
				p.consume(h, content)
				p.kill()
			}
		})
	}
}

func TestAPeerWhoseFilesAreRemovedWorksOnAndCanTell(t *testing.T) {
	o := fresh(t)
	pool, old := open(t, o), join(t, o)
	b, err := pool.Alloc(mib, 0)
	testenv.Must(t, err)
	fill(b, 7)
	if stats(t, pool).Unlinked {
		t.Error("a sound pool is unlinked")
	}
	testenv.Must(t, errors.Join(os.Remove(metaPath(o)), os.Remove(dataPath(o))))
	successor := join(t, o)

	where, err := mpool.Locate(pool, b)
	testenv.Must(t, err)
	if got := read(t, where.Path)[where.Offset]; got != 7 {
		t.Errorf("%+v has %d, and the buffer 7", where, got)
	}
	if !stats(t, pool).Unlinked {
		t.Error("the statistics do not say that the files are gone")
	}
	_, err = mpool.Import(pool, successor.produce(opTransfer, 100, 1))
	testenv.WantError(t, err, mpool.ErrStale, "another segment", "were removed")
	old.consume(transfer(t, pool, 8), 8)
	old.do(request{Op: opFinalize})
	testenv.Must(t, errors.Join(pool.Free(b), pool.Finalize()))
	wantMeeting(t, successor, join(t, o), true)
}

func TestADataFileWithoutItsMetadataIsSeenAndRemoved(t *testing.T) {
	o := fresh(t)
	p := join(t, o)
	testenv.Must(t, os.Remove(metaPath(o)))
	if names, err := shmfile.List(o.Dir); err != nil || len(names) != 1 {
		t.Fatalf("List = %q, %v", names, err)
	}
	testenv.WantError(t, shmfile.Remove(o.Dir, o.Name, true, false), shmfile.ErrInUse)
	testenv.WantError(t, refusal(o), mpool.ErrInvalid, dataPath(o), "mpoolctl gc")
	p.kill()
	if report, err := shmfile.Inspect(o.Dir, o.Name, false); err != nil || report.InUse || report.CommittedBytes != int64(o.Size) {
		t.Errorf("Inspect = %+v, %v", report, err)
	}
	testenv.Must(t, shmfile.Remove(o.Dir, o.Name, false, false))
	wantEmpty(t, o.Dir)

	p = join(t, o)
	testenv.Must(t, os.Remove(metaPath(o)))
	p.do(request{Op: opFinalize})
	wantEmpty(t, o.Dir)
}

func TestALoneDataFileDoesNotBlockADefaultName(t *testing.T) {
	o := fresh(t)
	o.Name = ""
	join(t, o).kill()
	names, err := shmfile.List(o.Dir)
	testenv.Must(t, err)
	testenv.Must(t, os.Remove(metaPath(sm.Options{Dir: o.Dir, Name: names[0]})))
	peers := []*peer{start(t), start(t), start(t), start(t)}
	atOnce(peers, request{Op: opOpen, Options: o})
	atOnce(peers, request{Op: opFinalize})
	wantEmpty(t, o.Dir)
}

func TestRemainsUnderEveryMadeUpNameMakeWay(t *testing.T) {
	inDocker(t, func() {
		for _, name := range []string{"u0-default", "u0-job0123456789abcdef-pool-frames", "demo-abcdefgh2345"} {
			o := sm.Options{Name: name, Dir: "/dev/shm"}
			for _, lone := range []bool{false, true} {
				if join(t, o).kill(); lone {
					testenv.Must(t, os.Remove(metaPath(o)))
				}
				testenv.Must(t, open(t, sm.Options{}).Finalize())
				wantEmpty(t, o.Dir)
			}
		}
	})
}

func TestAPersistentDefaultPoolIsNotHiddenByAnotherMappingOfItsUser(t *testing.T) {
	o := fresh(t)
	o.Name, o.Persist = fmt.Sprintf("u%d-default", os.Geteuid()+1), true
	finalize(join(t, o))
	stored := o.Name
	o.Name = ""
	testenv.WantError(t, refusal(o), mpool.ErrInvalid, stored, "sm.name")
}

func TestKilledJobsMakeWayForTheNext(t *testing.T) {
	for name, onDemand := range map[string]bool{"open": false, "demand": true} {
		t.Run(name, func(t *testing.T) {
			inDocker(t, func() {
				job := func(id int, o sm.Options) *peer { return join(t, o, withEnv(fmt.Sprint("SLURM_JOB_ID=", id))) }
				job(100, sm.Options{Size: mib, Name: "chosen"}).kill()
				job(101, sm.Options{Size: mib, Persist: true}).kill()
				job(102, sm.Options{Size: mib})
				for id := range 3 {
					job(id, sm.Options{Size: 16 * mib}).kill()
				}
				job(3, sm.Options{Size: 16 * mib, OnDemand: onDemand}).do(request{Op: opAlloc, Size: 16 * mib})
				if names, err := shmfile.List("/dev/shm"); err != nil || len(names) != 4 {
					t.Errorf("left: %q (error: %v), want the named, the persistent and the two live ones", names, err)
				}
			})
		})
	}
}
