/*
 * What the Promela models share: peers that follow scripts, a step at a time, and die.
 * tests/models runs them, and has the scripts.
 *
 * A peer is one atomic sequence that gives way only at step(). So step() stands before each
 * shared load, store or compare-and-swap, and spin tries every order of those. A read of a word
 * that only the reader could change needs no step. The peer may die at any step, and may be
 * left there for ever while the others run: no fairness is assumed. A run that never ends
 * (an "acceptance cycle") is therefore a peer that spins until another one moves.
 *
 * No model has weak memory ordering, versions that wrap, damaged metadata or a second goroutine
 * in a peer. Variables that are said to be the observer's are for the checks alone.
 *
 * The settings come from the verifier's environment, so that a model is compiled once:
 *
 *	Scripts  each peer's calls, with commas between the peers. The first is alone until its "|".
 *	Deaths   how many may happen after that, during recovery too
 *
 * Each model also has seeded faults: settings that, if 1, have it make a mistake that spin must find.
 */

#define PEERS 4
#define CALLS 16

c_decl { static const char *text(const char *name) { return getenv(name) ? getenv(name) : ""; } }

#define setting(name) c_code { name = atoi(text(#name)); }

/* A rule is a variable that stays 0, so that a failure has its name. */
#define must(rule, holds) assert(rule || (holds))
hidden byte NeverDamaged, NobodyBlocked;

#define cas(word, old, new) word = (word == (old) -> (new) : word)

hidden byte script[PEERS * CALLS];
hidden byte Deaths;
byte deaths; /* that may still happen */
byte running = 1;
chan turn = [0] of { bit };

inline step() {
	turn?_;
	if
	:: deaths > 0 -> goto died
	:: true
	fi
}

/* nextCall sets call, to 0 at the end of the script. */
inline nextCall() {
	if
	:: script[me * CALLS + made] == '|' ->
		made++;
		deaths = Deaths;
		do
		:: running < PEERS && script[running * CALLS] != 0 -> run peer(running); running++
		:: else -> break
		od
	:: else
	fi;
	call = script[me * CALLS + made];
	made = made + (call != 0)
}

/* schedule returns when no peer can move. */
inline schedule() {
	atomic {
		c_code {
			const char *s = text("Scripts");
			int at;
			for (at = 0; *s; s++) {
				if (*s == ',') at += CALLS - at % CALLS; else script[at++] = *s;
			}
		};
		setting(Deaths);
		run peer(0)
	};
accept:	do
	:: turn!0
	:: timeout -> break
	od
}
