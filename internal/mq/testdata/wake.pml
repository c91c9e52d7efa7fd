/*
 * Receivers that sleep, and the senders that wake them: wake.go, and await in package queue.
 * Read peers.pml first. In a script, s is Send, r is Receive, and w is the rest of a Send whose
 * message has been taken. A receiver that has made its calls is busy for ever, so no message
 * may be left waiting while another sleeps.
 *
 * There is no poll here, and so no death: a dead or stopped peer does lose wake-ups, and the
 * poll is there for that. The model shows that nothing else needs it. Left out too: the
 * messages themselves (see queue.pml), senders that wait, deadlines, and the futex under the signal.
 */

#include "../../peer/testdata/peers.pml"

hidden byte SleeperSkipsTheLastLook, WakeUpIsNotPassedOn, WakesOneAfterClearing;
hidden byte NoLostWakeUp;

byte waiting;
bool Sleeping = true; /* as an earlier sleeper leaves it */
byte Asleep[PEERS];   /* each a Signal */
bool receives[PEERS];

/* Fire sets fired. */
inline Fire(signal) {
	step(); loaded = signal; fired = false;
	if
	:: loaded & 1 -> step(); fired = signal == loaded; signal = signal + fired
	:: else
	fi;
	loaded = 0
}

/* wakeReceivers sets fired. Unless it is to wake all, it stops at the first. */
inline wakeReceivers(all) {
	fired = false;
	for (other : 0 .. PEERS - 1) {
		if :: receives[other] && (all || !fired) -> Fire(Asleep[other]) :: else fi
	}
	other = 0
}

inline attempt() { step(); got = waiting > 0; waiting = waiting - got }

proctype peer(byte me) {
	byte call, made, armed, loaded, other;
	bool fired, got;

	atomic {
	receives[me] = script[me * CALLS] == 'r';
next:	fired = false; got = false; armed = 0;
	nextCall();
	if
	:: call == 0 -> goto leave
	:: call == 'r' -> goto Receive
	:: call == 'w' -> goto WakeReceiver
	:: else
	fi;
	step(); waiting++;
	step(); /* announce */
	if :: Sleeping :: else -> goto next fi;

WakeReceiver:
	wakeReceivers(false);
	if :: fired -> goto next :: else fi;
	step(); Sleeping = false;
	wakeReceivers(!WakesOneAfterClearing);
	if :: fired && WakesOneAfterClearing -> step(); Sleeping = true :: else fi;
	goto next;

Receive: attempt();
	if :: got -> goto next :: else fi;
	step(); armed = Asleep[me] | 1; /* ArmReceiver */
	step(); Asleep[me] = Asleep[me] | 1;
	step(); Sleeping = true;
	if :: SleeperSkipsTheLastLook :: else -> attempt() fi;
	if
	:: got -> /* disarm */
		got = false; armed = 0;
		Fire(Asleep[me]);
		if :: !fired && !WakeUpIsNotPassedOn -> goto WakeReceiver :: else -> goto next fi
	:: else
	fi;
endAsleep: Asleep[me] != armed; armed = 0;
	Fire(Asleep[me]); fired = false; /* disarm */
	goto Receive;

died:	must(NeverDamaged, false); /* Deaths must be 0 */
leave:	running--; made = 0;
end:	false
	}
}

init {
	setting(SleeperSkipsTheLastLook); setting(WakeUpIsNotPassedOn); setting(WakesOneAfterClearing);
	schedule();
	must(NoLostWakeUp, running == 0 || waiting == 0)
}
