/*
 * One queue: how its messages move, what becomes of their blocks, and recovery. Labels and inlines
 * are the Go functions of those names, in packages mq, peer and queue. Read peers.pml first.
 *
 * Peer 0 has a ring of Depth cells, and a scratch cell. Peers 1 and 2 have a table of one cell each.
 * Depth and MaxDeliveries are settings. The calls of a script are:
 *
 *	a Alloc    h Share    s TrySend    k TrySend, of one of two holds on a shared block
 *	d Drop the oldest     r TryReceive    y Ack    n Nack    f Free
 *
 * A call does nothing if the peer lacks what it needs. After its script a peer acknowledges and
 * frees what it has, and the last one drains the queue. Then nothing may be left.
 *
 * Left out: the directory, opening, closing and reusing endpoints (an heir just has the table),
 * a second ring and so topics and forwarding, the backlog limit, the counters, and sleeping (see wake.pml).
 * A receiver chooses freely between the ring and what was given back, so order.go and its hints
 * are left out too. The fields of a cell, but for its word, are written or copied in one step.
 */

#define HOLDS 5
#include "../../peer/testdata/peers.pml"
#include "../../peer/testdata/blocks.pml"

#define RING 2 /* the cells below this */
#define own (RING + me)
hidden byte Depth, MaxDeliveries;
hidden byte SettleTellsNobody, OldestWaitsForTheTaker, TailRepairIgnoresTheHead, BlockQueuedBeforeTheCell, SendKeepsTheVersion;

/* The rest of a Message. The header is the message's number, from 1. */
typedef Cell { byte header, deliveries, seq, link; bool detaching }
Cell cell[HOLDS];
byte head, tail;

/* The observer's. The first two are sets of messages. */
byte published, ended, lastTaken, delivered[8], payload[8], leased[PEERS];
hidden byte NothingLost, OneReceiver, WholeMessage, InOrder, DeliveriesCounted;

#define Is(c, state) (State(hold[c].word) == state)

/* Settle leaves the cell's word in w. */
inline Settle(c) {
	step(); w = hold[c].word;
	if
	:: State(w) == Taken ->
		step(); other = hold[Taker(w)].word;
		if
		:: State(other) == Taking && !SettleTellsNobody ->
			step();
			if
			:: hold[c].word == w -> step(); cas(hold[Taker(w)].word, other, InState(other, Leased))
			:: else
			fi
		:: else
		fi;
		other = 0;
		if
		:: c < RING ->
			step(); position = cell[c].seq;
			step();
			if
			:: hold[c].word == w -> step(); cas(head, position, position + 1)
			:: else
			fi;
			position = 0
		:: else
		fi;
		step(); cas(hold[c].word, w, InState(w, CellFree));
		step(); w = hold[c].word
	:: else
	fi
}

proctype peer(byte me) {
	BLOCK_VARIABLES;
	byte call, made;
	byte id; /* the cell that the call is about */
	byte position, first;
	short w, other;
	bool recovering, draining;

	atomic {
	skip;
next:	id = 0; w = 0; found = 0; rec = NONE;
	nextCall();
	if
	:: call == 'a' && mine.offset == NONE -> Alloc(made)
	:: call == 'h' && Kind(mine.word) == HeldBy(me) -> Share()
	:: (call == 's' && mine.offset != NONE) || (call == 'k' && mine.record != NONE) -> goto Full
	:: call == 'd' -> goto Oldest
	:: call == 'r' && !leased[me] && mine.offset == NONE -> goto take
	:: (call == 'y' || call == 0) && leased[me] -> goto Ack
	:: call == 'n' && leased[me] -> id = own; goto Promote
	:: call == 'f' || (call == 0 && !leased[me] && mine.offset != NONE) -> goto free
	:: call == 0 && !leased[me] && mine.offset == NONE ->
		if :: running > 1 -> goto leave :: else fi;
		deaths = 0; draining = true;
		goto take
	:: else
	fi;
	goto next;

free:	Free();
	goto next;

Full:	id = tail % Depth;
	Settle(id);
	if :: State(w) != CellFree -> goto next :: else fi;
	w = 0;
	if
	:: mine.record == NONE -> /* Seize */
		step(); block[mine.offset] = mine.word + 16; mine.word = As(mine.word + 16, BlockQueued)
	:: else
	fi;

	/* Send */
	step();
	hold[id].offset = mine.offset; hold[id].record = mine.record; hold[id].stamp = mine.word;
	cell[id].header = tail + 1; cell[id].seq = tail;
	if
	:: mine.record == NONE && BlockQueuedBeforeTheCell -> step(); block[mine.offset] = mine.word
	:: else
	fi;
	step(); hold[id].word = (SendKeepsTheVersion -> InState(hold[id].word, Writing) : Next(hold[id].word, Writing));
	if
	:: mine.record == NONE -> step(); block[mine.offset] = mine.word; dropBuffer()
	:: else -> rec = mine.record; Change(id, 1); rec = NONE
	fi;
	step(); hold[id].word = InState(hold[id].word, Waiting);
	must(InOrder, !(published & 2 << tail));
	published = published | 2 << tail; payload[tail + 1] = contents[hold[id].offset];
	step(); tail++;
	id = 0;
	if :: call == 's' -> goto free :: else -> goto next fi;

take:	if
	:: !Is(own, CellFree) -> /* vacantCell */
		Settle(own);
		if
		:: State(w) != CellFree -> /* it can take only its own */
			step(); id = own; w = hold[own].word;
			if :: State(w) == Returned -> goto Take :: else -> goto next fi
		:: else -> w = 0
		fi
	:: else
	fi;
	step();
	if
	:: Is(RING + 1, Returned) -> id = RING + 1
	:: Is(RING + 2, Returned) -> id = RING + 2
	:: !draining || !Is(RING + 1, Returned) && !Is(RING + 2, Returned) -> goto hasHead
	fi;
	w = hold[id].word;
	goto Take;

Oldest:	id = 0; w = 0; first = 0;
	step();
hasHead: first = head; id = first % Depth;
	step(); w = hold[id].word;
	must(NobodyBlocked, head != first || State(w) == Waiting || State(w) == Taken || !Is(0, Waiting) && !Is(1, Waiting));
	if
	:: State(w) == Taken ->
		w = 0; first = 0;
		if :: OldestWaitsForTheTaker :: else -> Settle(id) fi;
		goto Oldest
	:: State(w) == Waiting ->
		step();
		if :: cell[id].seq == first -> first = 0; goto Take :: else fi
	:: else
	fi;
	step();
	if :: head != first -> goto Oldest :: else -> first = 0 fi;
	if
	:: State(w) == Waiting -> step(); must(NeverDamaged, hold[id].word != w); goto Oldest
	:: State(w) != Waiting && draining -> goto leave
	:: else -> goto next
	fi;

	/* The candidate is the cell id, with the word w. Drop shares this. */
Take:	if
	:: id == own ->
		step();
		if :: hold[id].word == w -> hold[id].word = InState(w, Leased) :: else -> goto beaten fi;
		step(); cell[id].deliveries++;
		goto deliver
	:: else
	fi;

	/* move */
	step();
	position = cell[id].seq;
	hold[own].offset = hold[id].offset; hold[own].record = hold[id].record; hold[own].stamp = hold[id].stamp;
	cell[own].header = cell[id].header; cell[own].deliveries = cell[id].deliveries + 1; cell[own].link = id;
	step(); hold[own].word = Next(hold[own].word, Taking);
	step();
	if
	:: hold[id].word == w ->
		w = InState(w, Taken) | own << 4; hold[id].word = w;
		if
		:: id < RING -> must(InOrder, cell[own].header == lastTaken + 1); lastTaken++
		:: else
		fi
	:: else -> position = 0; id = 0; w = 0; step(); hold[own].word = InState(hold[own].word, CellFree); goto beaten
	fi;
	step(); hold[own].word = InState(hold[own].word, Leased);
	if
	:: id < RING -> step(); cas(head, position, position + 1)
	:: else
	fi;
	position = 0;
	step(); cas(hold[id].word, w, InState(w, CellFree));
	if :: call == 'd' -> id = own; w = 0; goto Release :: else fi;

deliver: id = own; w = 0;
	BlockOf(id);
	first = cell[id].header;
	must(OneReceiver, leased[0] != first && leased[1] != first && leased[2] != first && !(ended & 1 << first));
	must(NotFreedUnderAHolder, found != 0);
	must(WholeMessage, published & 1 << first && contents[hold[id].offset] == payload[first]);
	must(DeliveriesCounted, cell[id].deliveries > delivered[first] && (MaxDeliveries == 0 || cell[id].deliveries <= MaxDeliveries));
	leased[me] = first; delivered[first] = cell[id].deliveries; first = 0;
	mine.offset = hold[id].offset;
	if
	:: MaxDeliveries == 1 && rec == NONE -> /* Claim */
		step(); mine.word = As(found, HeldBy(me)); block[mine.offset] = mine.word;
		step(); hold[id].stamp = 0;
		goto next
	:: MaxDeliveries == 1 && rec != NONE
	:: else -> goto next
	fi;

Promote: if
	:: mine.offset != NONE && mine.word == 0 ->
		BlockOf(id);
		must(NeverDamaged, found != 0);
		if
		:: rec == NONE ->
			newRecord(mine.offset, found);
			step(); records[rec].count = Counted(records[rec].count, 1, -1);
			step(); hold[id].record = rec;
			step(); block[mine.offset] = As(found, BlockShared);
			openRecord()
		:: else
		fi;
		addHolder(mine.offset, As(found, BlockShared));
		must(NeverDamaged, ok);
		mine.record = rec; mine.word = As(found, BlockShared);
		ok = false; found = 0; rec = NONE
	:: else
	fi;
	if
	:: call != 'n' -> /* Detach */
		step(); cell[id].detaching = true; hold[id].word = InState(hold[id].word, Releasing);
		goto finishRelease
	:: else -> leased[me] = 0
	fi;

Return:	if :: MaxDeliveries != 0 && cell[id].deliveries >= MaxDeliveries -> goto Release :: else fi;
	step(); hold[id].word = Next(hold[id].word, Returned);
	goto done;

beaten:	id = 0; w = 0;
	if :: call == 'd' -> goto next :: else -> goto take fi;

Ack:	id = own; call = 'y';

	/* Discard is Release too, since the counters are left out. */
Release: step();
	if :: call == 'y' && mine.word == 0 -> dropBuffer() :: else fi; /* a loan */
	if
	:: Is(id, Leased) -> ended = ended | 1 << cell[id].header; delivered[cell[id].header] = 0; leased[me] = 0
	:: else
	fi;
	cell[id].detaching = false; hold[id].word = InState(hold[id].word, Releasing);

finishRelease:
	BlockOf(id);
	if
	:: rec != NONE ->
		found = 0;
		Confirm(id);
		step();
		if :: Is(id, Releasing) -> Change(id, -1) :: else fi;
		freeIfUnheld()
	:: rec == NONE && found != 0 -> FreeAndOffer(hold[id].offset, found)
	:: else
	fi;
	found = 0; rec = NONE;
	if
	:: cell[id].detaching -> step(); hold[id].stamp = 0; step(); hold[id].word = Next(hold[id].word, Leased)
	:: else -> step(); hold[id].word = InState(hold[id].word, CellFree)
	fi;

done:	if
	:: recovering -> goto repaired
	:: call == 'y' -> id = 0; goto free
	:: else -> goto next
	fi;

died:	deaths--;
	forgetBlocks(); call = 0; position = 0; first = 0; w = 0; other = 0; leased[me] = 0;
	recovering = true; id = own;
	reclaimRecords();

	/* Recover, for the peer's own cell and then its ring. */
repairCell:
	step();
	if
	:: Is(id, Writing) || Is(id, Written) ->
		BlockOf(id);
		if :: rec == NONE -> found = 0; goto Release :: else -> found = 0 fi;
		Confirm(id); rec = NONE;
		step();
		if :: Is(id, Writing) :: else -> goto Release fi;
		step(); hold[id].word = InState(hold[id].word, CellFree)
	:: Is(id, Releasing) || Is(id, Released) -> goto finishRelease
	:: Is(id, Taking) || Is(id, Leased) ->
		Settle(cell[id].link); w = 0;
		step();
		if :: Is(id, Taking) -> step(); hold[id].word = InState(hold[id].word, CellFree) :: else fi
	:: else
	fi;
repaired:
	if
	:: Is(id, Leased) && me == 0 -> goto Release
	:: Is(id, Leased) && me != 0 -> goto Return
	:: else
	fi;
	if
	:: me == 0 && id != Depth - 1 -> id = (id == own -> 0 : id + 1); goto repairCell
	:: me == 0 && id == Depth - 1 -> /* the end of repairTable */
		id = tail % Depth;
		step(); ok = !Is(id, CellFree) && cell[id].seq == tail;
		if :: !ok && !TailRepairIgnoresTheHead -> step(); ok = head > tail :: else fi;
		if :: ok -> ok = false; step(); tail++ :: else fi
	:: else
	fi;
	id = 0;
	reclaimBlocks();
	recovering = false;
	goto next;

leave:	running--; made = 0; call = 0; id = 0; w = 0;
end:	false
	}
}

init {
	setting(Depth); setting(MaxDeliveries);
	setting(SettleTellsNobody); setting(OldestWaitsForTheTaker); setting(TailRepairIgnoresTheHead);
	setting(BlockQueuedBeforeTheCell); setting(SendKeepsTheVersion);
	seedBlocks();
	schedule();
	atomic {
		must(NothingLost, ended == published);
		auditBlocks();
		must(NothingLeaked, head == tail && Is(0, CellFree) && Is(1, CellFree))
	}
}
