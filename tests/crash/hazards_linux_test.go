package crash

import (
	"context"
	"testing"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/anon"
	"github.com/mcapool/mcapool/mpool/base"
	"github.com/mcapool/mcapool/mpool/sm"
)

// withSegment runs a test that is given the options of a new segment.
func withSegment(t *testing.T, size int, test func(sm.Options)) {
	t.Helper()
	options := sm.Options{Name: segmentName, Dir: segmentDir(t), Size: size}
	if err := attempt(func() { test(options); checkEmpty(options.Dir) }); err != nil {
		t.Fatal(err)
	}
}

func TestHintsAndHandlesDieWithTheirSpansClass(t *testing.T) {
	withSegment(t, unit, func(options sm.Options) {
		old, other := join(options), join(options)
		// These classes have their entries in one table, so the same words serve each in turn.
		for _, size := range []int{8192, 4096, 16384, unit} {
			blocks := old.fill(4096)
			transferred, _ := old.transfer(blocks[0])
			old.receive(transferred)
			shared := old.share(blocks[2])
			old.free(old.holds...) // into its cache

			other.free(other.fill(2 * 4096)...)
			blocks = other.fill(size)
			if len(blocks) != unit/size {
				failf("the span gave %d blocks of %d bytes", len(blocks), size)
			}
			other.share(blocks[len(blocks)-1])
			pending, _ := other.transfer(blocks[0])
			if old.alloc(4096) != nil || old.receive(transferred) != nil || old.receive(shared) != nil {
				failf("an old hint or handle reached a span that has since been cut into blocks of %d bytes", size)
			}
			other.receive(pending)
			other.free(other.holds...)
		}
		old.finalize()
		other.audit(options, 0)
		other.finalize()
	})
}

func TestAProducerGetsBackWhatItsConsumerFrees(t *testing.T) {
	withSegment(t, 2*unit, func(options sm.Options) {
		const size = 1024
		producer, consumer := join(options), join(options)
		parcels := make(chan parcel, 16)
		consumed := begin(func() {
			for sent := range parcels {
				consumer.free(consumer.receive(sent))
			}
		})
		for range 100 * options.Size / size {
			sent, _ := producer.transfer(producer.keep(mpool.AllocContext(context.Background(), producer.pool, size, 0)))
			parcels <- sent
		}
		close(parcels)
		ok(<-consumed)
		if got := len(producer.fill(size)); got != options.Size/size {
			failf("the producer can have only %d of %d blocks", got, options.Size/size)
		}
		producer.finalize()
		consumer.finalize()
	})
}

func TestTrimReleasesNothingWhileAnotherPeerPins(t *testing.T) {
	withSegment(t, 4*unit, func(options sm.Options) {
		trimmer := join(options)
		options.Pool.Registrar = base.Mlock()
		pinner := join(options)
		expect := func(when string, want int) {
			ok(mpool.Trim(trimmer.pool))
			if report := check(options.Dir); backedBytes(report) != int64(want) || report.CommittedBytes != int64(want) {
				failf("%s, Trim left %d bytes backed and %d committed, not %d", when, backedBytes(report), report.CommittedBytes, want)
			}
		}
		expect("with the pool pinned", options.Size)
		pinner.finalize()
		expect("once the pin had gone", 0)
		trimmer.finalize()
	})
}

// device is a registrar that notices if pages change while it has them.
type device struct {
	pins int
	held *hold // a pattern in the pinned region, which outlasts its Free
}

func (d *device) Pin([]byte, mpool.Access) (base.Pinned, error) {
	d.pins++
	return base.Pinned{}, nil
}

func (d *device) Unpin(base.Pinned) error {
	d.pins--
	d.held.verify(unit)
	return nil
}

func TestTrimUnpinsARegionBeforeItsPagesGo(t *testing.T) {
	err := attempt(func() {
		d := new(device)
		p := &peer{pool: must(anon.Open(anon.Options{Pool: base.Options{Registrar: d}}))}
		d.held = p.alloc(unit)
		neighbour := p.alloc(64)
		p.free(d.held)
		ok(mpool.Trim(p.pool))
		if d.held.verify(unit); d.pins != 1 {
			failf("a region that is in use has %d pins", d.pins)
		}
		p.free(neighbour)
		ok(mpool.Trim(p.pool))
		if stats := must(mpool.StatsOf(p.pool)); d.pins != 0 || stats.CommittedBytes != 0 {
			failf("an idle region kept %d pins and %d bytes", d.pins, stats.CommittedBytes)
		}
		p.finalize()
	})
	if err != nil {
		t.Fatal(err)
	}
}
