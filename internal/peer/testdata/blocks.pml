/*
 * Blocks, their records and the counts of holds, for the models of the queue and the names.
 * Each inline is the Go function of that name, in package peer or format.
 *
 * Left out: spans, caches and classes (Alloc is one compare-and-swap), pins, transfers, random
 * generations, and a block with both messages and names. Record.Names is one load, and not two.
 * The first free block or record is the one taken, so that both are used again at once.
 */

#define BLOCKS 2
#define NONE 7

/* BlockWord */
#define BlockFree 0
#define BlockHeld 1
#define BlockShared 2
#define BlockQueued 3
#define HeldBy(peer) (BlockHeld | (peer) << 2)
#define Kind(w) ((w) & 15)
#define As(w, state) ((w) & ~15 | (state))
#define Freed(w) (As(w, BlockFree) + 16)

/* RecordWord */
#define RecordUnused 0
#define RecordOpen 2
#define OwnedBy(peer) (1 | (peer) << 2)
#define Then(w, state) (As(w, state) + 16)

/* MessageWord */
#define CellFree 0
#define Writing 1
#define Written 2
#define Waiting 3
#define Taken 4
#define Taking 5
#define Leased 6
#define Returned 7
#define Releasing 8
#define Released 9
#define State(w) ((w) & 15)
#define Taker(w) ((w) >> 4 & 7)
#define InState(w, state) ((w) & ~127 | (state))
#define Next(w, state) (InState(w, state) + 128)

/* CountWord */
#define Count(w) ((w) & 7)
#define Changer(w) (((w) >> 3 & 7) - 1)
#define Idle(w) (((w) & 63) == 0)
#define Counted(w, n, changer) (((w) & ~63) + 64 | ((changer) + 1) << 3 | (n))

typedef Record { short control, count; byte offset, word, holders }
typedef Hold { short word; byte offset, record, stamp }

byte block[BLOCKS];
Record records[BLOCKS];
Hold hold[HOLDS];

#define Names(r, at, w) (records[r].word == (w) && records[r].offset == (at))

/* Each living peer's Buffer, of which it has one at most. A loan has no record. */
typedef Buffer { byte offset = NONE, record = NONE, word }
Buffer buffer[PEERS];
#define mine buffer[me]
#define Unused(b) (buffer[0].offset != b && buffer[1].offset != b && buffer[2].offset != b && buffer[3].offset != b)

hidden byte NotFreedUnderAHolder, NotGrantedTwice, NothingLeaked;
byte contents[BLOCKS]; /* the observer's: what was written to the block */

hidden byte ChangeTellsNobody, UnheldReadsCountsFirst, ImportKeepsTheVersion;
inline seedBlocks() { setting(ChangeTellsNobody); setting(UnheldReadsCountsFirst); setting(ImportKeepsTheVersion) }

/* A peer's variables. Each is reset after use, or else spin would tell equal states apart. */
#define BLOCK_VARIABLES short control, count, told; byte found, rec = NONE; bool ok

inline dropBuffer() { mine.offset = NONE; mine.record = NONE; mine.word = 0 }

inline forgetBlocks() { control = 0; count = 0; told = 0; found = 0; rec = NONE; ok = false; dropBuffer() }

inline Alloc(value) {
	step();
	if
	:: Kind(block[0]) == BlockFree || Kind(block[1]) == BlockFree ->
		found = Kind(block[0]) != BlockFree;
		must(NotGrantedTwice, Unused(found));
		block[found] = As(block[found], HeldBy(me));
		contents[found] = value;
		mine.offset = found; mine.word = block[found]; found = 0
	:: else
	fi
}

inline freeBlock(b, live) {
	if
	:: block[b] == live -> must(NotFreedUnderAHolder, Unused(b)); contents[b] = 0; block[b] = Freed(block[b])
	:: else
	fi
}

inline FreeAndOffer(b, live) { step(); freeBlock(b, live) }

/* BlockOf sets found to the block's word or 0, and rec to its record or NONE. */
inline BlockOf(h) {
	found = 0; rec = NONE;
	if
	:: hold[h].stamp != 0 ->
		step(); found = block[hold[h].offset];
		if
		:: found == hold[h].stamp && Kind(found) == BlockQueued
		:: found == As(hold[h].stamp, BlockShared) ->
			step();
			if
			:: Names(hold[h].record, hold[h].offset, found) -> rec = hold[h].record
			:: else -> found = 0
			fi
		:: else -> found = 0
		fi
	:: else
	fi
}

inline tell() {
	if
	:: Changer(count) >= 0 ->
		step(); told = hold[Changer(count)].word;
		if
		:: State(told) == Writing || State(told) == Releasing ->
			step();
			if
			:: records[rec].count == count -> step(); cas(hold[Changer(count)].word, told, told + 1)
			:: else
			fi
		:: else
		fi;
		told = 0
	:: else
	fi
}

inline Confirm(h) {
	step(); count = records[rec].count;
	if
	:: Changer(count) == h -> tell(); step(); cas(records[rec].count, count, Counted(count, Count(count), -1))
	:: else
	fi;
	count = 0
}

inline Change(h, delta) {
	do
	::	step(); count = records[rec].count;
		if
		:: ChangeTellsNobody
		:: else -> tell()
		fi;
		step();
		if
		:: records[rec].count == count ->
			must(NotFreedUnderAHolder, Count(count) + delta >= 0);
			records[rec].count = Counted(count, Count(count) + delta, h); count = 0;
			break
		:: else -> count = 0
		fi
	od;
	Confirm(h)
}

inline freeRecord() {
	if
	:: records[rec].word != 0 -> FreeAndOffer(records[rec].offset, records[rec].word)
	:: else
	fi;
	step(); records[rec].word = 0; /* Discard */
	step(); records[rec].control = Then(records[rec].control, RecordUnused)
}

#define NoHolder (records[rec].holders == 0)
#define NoCount Idle(records[rec].count)

/* freeIfUnheld includes Record.Own and Record.Unheld. */
inline freeIfUnheld() {
	do
	::	step(); control = records[rec].control;
		if :: Kind(control) != RecordOpen -> break :: else fi;
		step();
		if :: (UnheldReadsCountsFirst -> NoCount : NoHolder) :: else -> break fi;
		step();
		if :: (UnheldReadsCountsFirst -> NoHolder : NoCount) :: else -> break fi;
		step();
		if
		:: records[rec].control == control ->
			records[rec].control = Then(control, OwnedBy(me)); control = 0;
			freeRecord();
			break
		:: else -> control = 0
		fi
	od;
	control = 0
}

inline removeHolder() {
	step(); dropBuffer(); records[rec].holders = records[rec].holders & ~(1 << me);
	freeIfUnheld()
}

/* addHolder sets ok. If it fails after setting the peer's bit, the caller goes on to removeHolder. */
inline addHolder(b, w) {
	step();
	if
	:: Names(rec, b, w) ->
		step(); records[rec].holders = records[rec].holders | 1 << me;
		do
		::	step(); control = records[rec].control;
			if :: Kind(control) != RecordOpen -> break :: else fi;
			step();
			if :: Names(rec, b, w) :: else -> break fi;
			step();
			if
			:: records[rec].control == control ->
				records[rec].control = (ImportKeepsTheVersion -> control : Then(control, RecordOpen));
				ok = true;
				break
			:: else -> control = 0
			fi
		od;
		control = 0
	:: else
	fi
}

/* newRecord sets rec. A peer that finds none waits, so that no script has to deal with the refusal. */
inline newRecord(b, held) {
	step();
	Kind(records[0].control) == RecordUnused || Kind(records[1].control) == RecordUnused;
	rec = Kind(records[0].control) != RecordUnused;
	records[rec].control = Then(records[rec].control, OwnedBy(me));
	step(); records[rec].offset = b; records[rec].word = As(held, BlockShared)
}

inline openRecord() { step(); records[rec].control = Then(records[rec].control, RecordOpen) }

inline Share() {
	newRecord(mine.offset, mine.word);
	step(); mine.word = As(mine.word, BlockShared); block[mine.offset] = mine.word;
	step(); records[rec].holders = records[rec].holders | 1 << me;
	openRecord();
	mine.record = rec; rec = NONE
}

/* Free ends the peer's hold, if it has one. The hold lasts until the first step. */
inline Free() {
	if
	:: mine.record != NONE -> rec = mine.record; removeHolder()
	:: Kind(mine.word) == HeldBy(me) -> step(); rec = mine.offset; found = mine.word; dropBuffer(); freeBlock(rec, found)
	:: else -> dropBuffer()
	fi;
	rec = NONE; found = 0
}

/*
 * A dead peer is recovered by the heir to its slot, as in occupySlot. The heir may be slow to come
 * and may die too, and then goes on with the script. A recovery from another slot differs in
 * the peer that its records name, and can take several dead peers at once: that is left out.
 *
 * reclaimRecords is reclaimRecord, with finishPromotion, for each record.
 */
inline reclaimRecords() {
	for (rec : 0 .. BLOCKS - 1) {
		if
		:: records[rec].holders & 1 << me -> step(); records[rec].holders = records[rec].holders & ~(1 << me)
		:: else
		fi;
		if
		:: Kind(records[rec].control) != OwnedBy(me) -> freeIfUnheld()
		:: else ->
			if
			:: NoCount -> freeRecord()
			:: !NoCount && block[records[rec].offset] == records[rec].word -> openRecord()
			:: else -> step(); records[rec].count = Counted(records[rec].count, 0, -1); freeRecord()
			fi
		fi
	}
	rec = NONE
}

inline reclaimBlocks() {
	for (rec : 0 .. BLOCKS - 1) {
		if
		:: Kind(block[rec]) == HeldBy(me) -> found = block[rec]; FreeAndOffer(rec, found); found = 0
		:: else
		fi
	}
	rec = NONE
}

#define Vacant(i) (Kind(block[i]) == BlockFree && Kind(records[i].control) == RecordUnused && records[i].holders == 0 && Idle(records[i].count))

/* auditBlocks is for the end, when every hold has been ended. */
inline auditBlocks() {
	must(NobodyBlocked, running == 0);
	must(NothingLeaked, Vacant(0) && Vacant(1))
}
