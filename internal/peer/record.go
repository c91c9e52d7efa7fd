package peer

import (
	"fmt"
	"math/rand/v2"

	"github.com/mcapool/mcapool/internal/format"
	"github.com/mcapool/mcapool/mpool"
)

// The holders of a shared block are a set of peers and never a count, since
// nobody could tell whether a dead peer had counted itself out.
//
// An importer adds itself to the set and then advances the record's version. A
// leaver removes itself, reads the version, finds the set empty and replaces that
// version. One of the two compare-and-swaps fails, so a block is not freed under an importer.

// Before more records are backed, so many are tried in a row, and as many at random: names keep
// theirs for long, so a run of records in use says little about the rest.
const recordProbes = 64

// addHolder adds peer to the holders, if the record still describes the block.
func (p *Peer) addHolder(rec *format.Record, offset int, w format.BlockWord) bool {
	if !rec.Names(offset, w) {
		return false
	}
	rec.HolderSet().Set(p.Slot)
	for {
		control := rec.Load()
		if control.State() != format.RecordOpen || !rec.Names(offset, w) {
			// The last holder of the record's next block may have seen this peer's bit.
			p.removeHolder(rec)
			return false
		}
		if rec.CAS(control, control.Then(format.RecordOpen, 0)) {
			return true
		}
	}
}

// removeHolder removes this peer from the holders.
func (p *Peer) removeHolder(rec *format.Record) {
	rec.HolderSet().Clear(p.Slot)
	p.freeIfUnheld(rec)
}

// freeIfUnheld frees a record's block if nobody holds it.
func (p *Peer) freeIfUnheld(rec *format.Record) {
	if rec.Own(p.Slot, rec.Unheld) {
		p.freeRecord(rec)
	}
}

// freeRecord frees an owned record, and its block if that is still shared.
func (p *Peer) freeRecord(rec *format.Record) {
	r, offset, w := p.meta, rec.Offset.Load(), format.BlockWord(rec.Word.Load())
	if w.State() == format.BlockShared && offset < uint64(r.Size()) && r.FreeAndOffer(int(offset), w) {
		p.wakeWaiters()
	}
	rec.Discard()
}

// newRecord takes an unused record in this peer's name. The caller holds holds.mu.
func (p *Peer) newRecord() (int, error) {
	r := p.meta
	for {
		records := r.Records()
		if i, ok := p.probeRecords(records, recordProbes); ok {
			return i, nil
		}
		for range recordProbes {
			p.holds.nextRecord = rand.IntN(len(records))
			if i, ok := p.probeRecords(records, 1); ok {
				return i, nil
			}
		}
		first, err := r.MoreRecords(len(records), p.CommitMeta)
		if first == 0 && err == nil {
			err = fmt.Errorf("%w: all %d share records of this pool are in use, and only Transfer needs none: %s",
				mpool.ErrNoMemory, len(records), p.RecordRemedy())
		}
		if err != nil {
			if i, ok := p.probeRecords(records, len(records)); ok {
				return i, nil
			}
			return 0, err
		}
		p.holds.nextRecord = first
	}
}

// RecordRemedy says how to come by a share record when all are in use.
func (p *Peer) RecordRemedy() string {
	const remedy = "free shared buffers and delete names"
	if p.meta.HasMostRecords() {
		return remedy + ", or spread them over several pools, since no pool has more"
	}
	return remedy + ", or raise " + p.pool.Limits.Parameter + ", which gives one for each KiB"
}

func (p *Peer) probeRecords(records []format.Record, probes int) (int, bool) {
	for range probes {
		i := p.holds.nextRecord % len(records)
		if w := records[i].Load(); w.State() == format.RecordUnused && records[i].CAS(w, w.Then(format.RecordOwned, p.Slot)) {
			p.holds.nextRecord = i // it is likely to be the first that is free again
			return i, true
		}
		p.holds.nextRecord = i + 1
	}
	return 0, false
}
