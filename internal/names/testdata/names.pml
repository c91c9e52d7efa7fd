/*
 * The list of names, the holds of its entries, loading, and recovery. Labels are the Go
 * functions of those names, in packages names, format and store. Read peers.pml first.
 *
 * There are two names. A small letter in a script is a call on the first, and a capital on the second:
 *
 *	p Put      g Get      d Delete      l GetOrLoad      e GetOrLoad, whose load fails
 *
 * Each Put or load has a value of its own, which is its header and what its new block contains.
 * A peer frees its Buffer after each call. With the setting NoBuffers it stores the zero Buffer,
 * which leaves room for more peers. The last peer deletes both names. Then nothing may be left.
 *
 * Left out: all buckets but the first, names with one hash, one block under two names, growth,
 * long texts, List, and the bitmap of taken entries. A waiter sleeps until the load ends or the loader
 * dies, which its poll sees to. An entry's key and link are read in one step, and so is its Hold.
 */

#define HOLDS 5 /* node 0 is the bucket, and the others are entries */
#include "../../peer/testdata/peers.pml"
#include "../../peer/testdata/blocks.pml"

hidden byte NoBuffers;
hidden byte GetSkipsValid, HeaderAfterValid, ReleaseBeforeUnlink, RecoveryFreesLinked, LinkWithoutCAS, WaiterTrustsRecovery;

/* LinkWord */
#define NodeUnused 0
#define NodeClaimed 1
#define NodeLinked 2
#define NodeRemoved 3
#define Node(w) ((w) & 3)
#define Peer(w) ((w) >> 2 & 3)
#define After(w) ((w) >> 4 & 7)
#define Link(w, state, peer, next) (((w) & ~127) + 128 | (next) << 4 | (peer) << 2 | (state))
#define To(w, next) Link(w, NodeLinked, 0, next)

typedef Entry { short link; byte key, header, loader } /* one more than the peer, or 0 */
Entry entry[HOLDS];
bool gone[PEERS];

#define Valid (entry[anchor].link == seen)
#define Spare(i) (Node(entry[i].link) == NodeUnused)
#define DeadLoader(i) (entry[i].loader != 0 && gone[entry[i].loader - 1])

/*
 * The observer's: each name's entry and loader. For a peer in a call, watched is the name,
 * and values is the set of those that it has had since the call began, with 0 for missing.
 */
byte current[3], loading[3], watched[PEERS];
int values[PEERS];
hidden byte OneEntry, OneLoader, OwnHeader, Linearizable;

#define Value(name) (current[name] == 0 -> 0 : entry[current[name]].header)
#define observe(p, name) values[p] = values[p] | (watched[p] == name) << Value(name)

/* decide is called with the compare-and-swap that gives a name the entry "now" in place of "was". */
inline decide(name, was, now) {
	must(OneLoader, now == 0 || entry[now].loader == 0 || loading[name] == 0);
	must(OneEntry, current[name] == was);
	current[name] = now;
	if
	:: now != 0 -> loading[name] = entry[now].loader
	:: now == 0 && loading[name] == me + 1 -> loading[name] = 0
	:: else
	fi;
	observe(0, name); observe(1, name); observe(2, name); observe(3, name)
}

inline unwatch() { watched[me] = 0; values[me] = 0 }
inline returns(value) { must(Linearizable, values[me] & 1 << value); unwatch() }

inline dropCursor() { anchor = 0; seen = 0; node = 0; word = 0; key = 0 }

/* What a Seek is for, and so where it returns to. */
mtype = { forGet, forInsert, forRemove, forWatch, forUnlink, forRecovery };

proctype peer(byte me) {
	BLOCK_VARIABLES;
	byte call, made, name;
	byte id;                                  /* the entry that the peer has claimed or removed */
	byte anchor, node, key; short seen, word; /* a Cursor */
	byte from; mtype purpose;
	short claimed;
	byte marker; short use;                   /* the entry that says that this peer is loading */
	byte header, offset, stamp;
	byte scan;                                /* the entry that is being recovered */

	atomic {
	skip;
next:	dropCursor(); unwatch(); id = 0; call = 0; name = 0; purpose = 0; from = 0;
	Free();
	nextCall();
	name = (call >= 'a' -> 1 : 2);
	if
	:: call == 0 && running == 1 && (current[1] != 0 || current[2] != 0) ->
		deaths = 0; call = 'd'; name = (current[1] != 0 -> 1 : 2);
		must(NobodyBlocked, entry[current[name]].loader == 0)
	:: else
	fi;
	if :: call == 0 -> goto leave :: else -> call = call | ('a' - 'A') fi;
	if
	:: call == 'p' -> goto load
	:: call == 'd' -> purpose = forRemove; goto Lookup
	:: else
	fi;

get:	unwatch(); purpose = forGet;
Lookup:	from = name;
Seek:	dropCursor();
	step(); seen = entry[0].link; node = After(seen);
	if
	:: purpose == forGet || (purpose == forRemove && call == 'd') -> watched[me] = name; observe(me, name)
	:: else
	fi;
	do
	::	if :: node != 0 -> step(); key = entry[node].key; word = entry[node].link :: else -> key = 0; word = 0 fi;
		step();
		if :: Valid :: else -> goto Seek fi;
		must(NeverDamaged, node == 0 || Node(word) != NodeUnused && key >= entry[anchor].key);
		if
		:: node != 0 && Node(word) == NodeRemoved
		:: else ->
			if
			:: (purpose == forInsert || purpose == forUnlink) && After(seen) != node ->
				step();
				if :: Valid -> seen = To(seen, node); entry[anchor].link = seen :: else -> goto Seek fi
			:: else
			fi;
			if
			:: node == 0 || key > from || key == from && purpose != forUnlink && (purpose != forRecovery || node == id) ->
				step();
				if :: Valid -> break :: else -> goto Seek fi
			:: else -> anchor = node; seen = word
			fi
		fi;
		node = After(word)
	od;
	ok = node != 0 && key == from; /* it has found the name */
	if
	:: purpose == forGet -> goto holdName
	:: purpose == forInsert -> goto Insert
	:: purpose == forRemove -> goto Remove
	:: purpose == forWatch -> goto watchLoad
	:: purpose == forUnlink -> goto Release
	:: purpose == forRecovery -> goto neverLinked
	fi;

holdName:	if
	:: !ok -> returns(0); if :: call == 'g' -> goto next :: else -> goto Claim fi
	:: else -> ok = false
	fi;
	step(); offset = hold[node].offset; rec = hold[node].record; stamp = hold[node].stamp;
	step(); header = entry[node].header;
	step();
	if
	:: !Valid && !GetSkipsValid
	:: else ->
		if :: HeaderAfterValid -> step(); header = entry[node].header :: else fi;
		if
		:: stamp == 0 -> ok = true
		:: else -> /* HoldNamed */
			step();
			if :: Names(rec, offset, stamp) && block[offset] == stamp -> addHolder(offset, stamp) :: else fi;
			if
			:: ok -> mine.offset = offset; mine.record = rec; mine.word = stamp; must(OwnHeader, block[offset] == stamp && contents[offset] == header)
			:: else ->
				if :: records[rec].holders & 1 << me -> removeHolder() :: else fi;
				step(); must(NeverDamaged, !Valid)
			fi
		fi
	fi;
	offset = 0; rec = NONE; stamp = 0;
	if :: ok -> ok = false; returns(header) :: else -> header = 0; goto Lookup fi;
	if :: header != 0 || call == 'g' -> header = 0; goto next :: else fi;
	purpose = forWatch;
	goto Lookup;

watchLoad:
	if :: ok -> ok = false :: else -> goto get fi;
	step();
	if
	:: entry[node].loader != 0 && !gone[entry[node].loader - 1] ->
		dropCursor();
		loading[name] == 0; /* await */
		goto Lookup
	:: DeadLoader(node) && WaiterTrustsRecovery -> goto Lookup
	:: else -> purpose = forRemove; goto Lookup
	fi;

load:	dropCursor();
	if
	:: call == 'e' -> goto failed
	:: call != 'e' && !NoBuffers -> Alloc(me * 4 + made); if :: mine.offset == NONE -> goto failed :: else fi
	:: else
	fi;

	/* A load's first entry is its marker. */
#define Marking (call != 'p' && marker == 0)
Claim:	dropCursor();
	step();
	id = (Spare(1) -> 1 : (Spare(2) -> 2 : (Spare(3) -> 3 : (Spare(4) -> 4 : 0))));
	if :: id == 0 -> goto failed :: else fi;
	entry[id].link = Link(entry[id].link, NodeClaimed, me, 0);
	step();
	entry[id].key = name; entry[id].loader = (Marking -> me + 1 : 0); entry[id].header = (Marking -> 0 : me * 4 + made);
	hold[id].offset = 0; hold[id].record = 0; hold[id].stamp = 0; hold[id].word = Next(hold[id].word, CellFree);
	if
	:: mine.offset != NONE -> /* Attach */
		Share();
		step(); hold[id].offset = mine.offset; hold[id].record = mine.record; hold[id].stamp = mine.word;
		step(); hold[id].word = Next(hold[id].word, Writing);
		rec = mine.record; Change(id, 1); rec = NONE
	:: else
	fi;
	purpose = forInsert;
	goto Lookup;

#define IsOwn (node == marker && hold[node].word == use)
Insert:	if
	:: !ok -> if :: marker != 0 -> goto Release :: else fi
	:: ok && call != 'p' ->
		step();
		if
		:: marker != 0 && IsOwn
		:: else -> ok = false; step(); if :: Valid -> goto Release :: else -> goto Lookup fi
		fi
	:: else
	fi;
	/* link */
	step(); claimed = Link(entry[id].link, NodeClaimed, me, (ok -> After(word) : node)); entry[id].link = claimed;
	step();
	if
	:: !ok && (Valid || LinkWithoutCAS) ->
		entry[anchor].link = To(seen, id); decide(name, 0, id); node = 0;
		if :: Marking -> marker = id; use = hold[id].word :: else fi
	:: ok && entry[node].link == word -> entry[node].link = Link(word, NodeRemoved, me, id); decide(name, node, id)
	:: else -> ok = false; claimed = 0; goto Lookup
	fi;
	ok = false; anchor = 0; seen = 0; word = 0; key = 0;
	step(); cas(entry[id].link, claimed, To(claimed, After(claimed))); claimed = 0;
	if
	:: node != 0 -> id = node; call = 'p'; goto finishRemoval /* a load that is stored ends as a Put does */
	:: node == 0 && call != 'p' -> id = 0; goto load
	:: else -> goto next
	fi;

failed:	if :: marker == 0 -> goto next :: else -> call = 'e' fi;

	/* The end of tryLoad. A loader that a Put has overtaken frees its result, and starts again. */
endLoad:
	Free();
	purpose = forRemove;
	goto Lookup;

Remove:	if
	:: ok ->
		ok = false;
		step();
		if
		:: call == 'd' && entry[node].loader == 0 || marker != 0 && IsOwn || call != 'd' && marker == 0 && DeadLoader(node) ->
			step();
			if :: entry[node].link == word :: else -> goto Lookup fi;
			entry[node].link = Link(word, NodeRemoved, me, After(word)); decide(name, node, 0);
			id = node; unwatch();
			goto finishRemoval
		:: else -> step(); if :: Valid :: else -> goto Lookup fi
		fi
	:: else
	fi;
	if :: call == 'd' -> returns(0) :: else fi;
	goto removed;

finishRemoval:
	from = entry[id].key; purpose = forUnlink;
	if :: ReleaseBeforeUnlink :: else -> goto Seek fi;

Release: dropCursor(); ok = false;
	BlockOf(id); found = 0;
	if
	:: rec != NONE && State(hold[id].word) != CellFree ->
		Confirm(id);
		step();
		if :: State(hold[id].word) == Written -> step(); hold[id].word = InState(hold[id].word, Releasing) :: else fi;
		step();
		if :: State(hold[id].word) == Releasing -> Change(id, -1) :: else fi;
		freeIfUnheld()
	:: else
	fi;
	rec = NONE;
	step(); hold[id].word = InState(hold[id].word, CellFree);
	step(); entry[id].link = Link(entry[id].link, NodeUnused, 0, 0); id = 0;
	if
	:: scan != 0 -> goto recoverLoader
	:: scan == 0 && purpose == forInsert && marker != 0 -> goto endLoad
	:: else
	fi;

removed: ok = call == 'l' || call == 'e' && marker == 0;
	marker = 0; use = 0;
	if :: ok -> ok = false; goto get :: else -> goto next fi;

died:	deaths--; gone[me] = true;
	forgetBlocks(); dropCursor(); unwatch();
	call = 0; name = 0; id = 0; from = 0; purpose = 0; claimed = 0; marker = 0; use = 0; header = 0; offset = 0; stamp = 0; scan = 0;
	cas(loading[1], me + 1, 0); cas(loading[2], me + 1, 0);
	reclaimRecords();

recoverEntry:
	scan++; id = 0; claimed = 0; from = 0; purpose = 0;
	if
	:: scan == HOLDS -> scan = 0; reclaimBlocks(); step(); gone[me] = false; goto next
	:: else
	fi;
	/* Nothing that others do can make this entry the dead peer's, so skipping it needs no step. */
	if
	:: Spare(scan) || entry[scan].loader != me + 1 && (Node(entry[scan].link) == NodeLinked || Peer(entry[scan].link) != me) -> goto recoverEntry
	:: else
	fi;
	step(); claimed = entry[scan].link; id = scan;
	if
	:: Node(claimed) == NodeRemoved && Peer(claimed) == me -> claimed = 0; goto finishRemoval
	:: Node(claimed) == NodeClaimed && Peer(claimed) == me -> step(); from = entry[id].key; purpose = forRecovery; goto Seek
	:: else -> goto recoverLoader
	fi;

neverLinked:
	ok = node == id && !RecoveryFreesLinked; dropCursor();
	if :: ok -> ok = false; step(); cas(entry[id].link, claimed, To(claimed, After(claimed))) :: else fi;
	step();
	if :: entry[id].link == claimed -> claimed = 0; goto Release :: else fi;

recoverLoader:
	id = 0; claimed = 0; from = 0; purpose = 0;
	step(); word = entry[scan].link;
	if :: Node(word) == NodeLinked -> step(); ok = entry[scan].loader == me + 1 :: else fi;
	if :: ok -> ok = false :: else -> word = 0; goto recoverEntry fi;
	step();
	if :: entry[scan].link == word :: else -> word = 0; goto recoverLoader fi;
	entry[scan].link = Link(word, NodeRemoved, me, After(word));
	from = entry[scan].key; decide(from, scan, 0);
	id = scan;
	goto finishRemoval;

leave:	running--; made = 0; name = 0;
end:	false
	}
}

init {
	setting(NoBuffers);
	setting(GetSkipsValid); setting(HeaderAfterValid); setting(ReleaseBeforeUnlink);
	setting(RecoveryFreesLinked); setting(LinkWithoutCAS); setting(WaiterTrustsRecovery);
	seedBlocks();
	schedule();
	atomic {
		auditBlocks();
		must(NothingLeaked, After(entry[0].link) == 0 && Spare(1) && Spare(2) && Spare(3) && Spare(4))
	}
}
