//go:build mcapool_steps

package crash

import (
	"slices"
	"time"

	"github.com/mcapool/mcapool/mpool"
	"github.com/mcapool/mcapool/mpool/queue"
)

var (
	plainQueue     = []queue.Options{{Depth: 3}}
	droppingQueue  = []queue.Options{{Depth: 2, DropOldest: true}}
	onceQueue      = []queue.Options{{Depth: 3, MaxDeliveries: 1}}
	transientQueue = []queue.Options{{Depth: 3, Transient: true}}
	topicQueues    = []queue.Options{{Depth: 2, Topic: topicName}, {Depth: 2, Topic: topicName}}
)

func queueScenarios() []scenario {
	all := slices.Concat(openScenarios(), sendScenarios(), receiveScenarios(), endScenarios())
	for i := range all {
		if all[i].variants = queueVariants; all[i].queues == nil {
			all[i].queues = plainQueue
		}
	}
	return slices.Concat(queueRecoveryScenarios(all), all)
}

// What the rival leaves in the first queue before the victim starts.

func (t *trial) leaveQueue()    { t.clerk.post(0, 0) }
func (t *trial) leaveMessages() { t.clerk.post(0, 3) }
func (t *trial) leaveBacklog()  { t.clerk.closeSender(t.clerk.post(0, 2)) }

// leaveShared leaves one block in three messages.
func (t *trial) leaveShared() {
	s, h := t.clerk.openSender(0), t.alloc(small)
	t.clerk.send(s, t.receive(t.share(h)))
	t.clerk.send(s, t.receive(t.share(h)))
	t.clerk.send(s, h)
}

// leaveReturned leaves two messages in the table of a receiver that has gone.
func (t *trial) leaveReturned() {
	t.clerk.post(0, 2)
	r := t.clerk.openReceiver(0)
	t.clerk.take(r)
	t.clerk.take(r)
	t.clerk.closeReceiver(r)
	t.freeAll()
}

// leaveEveryKind leaves a message that was given back, and one in a departed sender's ring.
func (t *trial) leaveEveryKind() {
	t.leaveBacklog()
	t.clerk.nack(t.clerk.take(t.clerk.openReceiver(0)))
	t.freeAll()
}

func (t *trial) leaveSubscribers() {
	for q := range t.queues {
		t.clerk.openReceiver(q)
	}
}

func (v *victim) sendSteps(s *sender, h *hold) { v.steps(func() { v.expect(v.clerk.send(s, h)) }) }

func (v *victim) takeSteps(r *receiver) { v.steps(func() { v.expect(v.clerk.take(r) != nil) }) }

func (v *victim) takeOne() *delivery { return v.clerk.take(v.clerk.openReceiver(0)) }

func openScenarios() []scenario {
	// A message that is sent afterwards reaches the rival only if both have the same queue.
	openSender := func(v *victim) {
		var s *sender
		v.steps(func() { s = v.clerk.openSender(0) })
		v.clerk.send(s, nil)
	}
	openReceiver := func(v *victim) {
		var r *receiver
		v.steps(func() { r = v.clerk.openReceiver(0) })
		v.clerk.take(r)
	}
	return []scenario{
		{name: "QueueCreate", through: in("Queues", "Create", "build"), victim: openSender},
		{name: "QueueCreateRejectsARival", through: in("rejectRivals"), only: "Create", victim: openSender, before: (*trial).leaveProposal},
		{name: "QueueOpenReceiver", through: in("build"), before: (*trial).leaveMessages, victim: openReceiver},
		{name: "QueueOpenFreesADrainedRing", through: in("dismantle"), only: "tidy", victim: openSender, before: func(t *trial) {
			r := t.clerk.openReceiver(0)
			t.leaveBacklog()
			t.clerk.drain(r)
		}},
		{name: "QueueAdoptARing", through: in("adopt"), before: (*trial).leaveBacklog, victim: openSender},
		{name: "QueueAdoptReturnedMessages", through: in("adopt"), before: (*trial).leaveReturned, victim: openReceiver},
	}
}

func sendScenarios() []scenario {
	send := func(v *victim) { v.sendSteps(v.clerk.post(0, 1), v.alloc(small)) }
	return []scenario{
		{name: "QueueSend", through: in("Seize", "fanOut"), victim: send},
		{name: "QueueSendInAMemfd", through: in("Seize", "fanOut"), memfd: true, victim: send},
		{name: "QueueSendNoBuffer", through: in("fanOut"), victim: func(v *victim) { v.sendSteps(v.clerk.post(0, 1), nil) }},
		{name: "QueueSendShared", through: in("Change", "tell", "removeHolder"), victim: func(v *victim) {
			s, h := v.clerk.openSender(0), v.alloc(small)
			v.clerk.send(s, v.receive(v.share(h))) // the rival's Ack then changes the same count
			v.sendSteps(s, h)
		}},
		{name: "QueueSendToATopic", through: in("newRecord", "Change"), queues: topicQueues, before: (*trial).leaveSubscribers, victim: func(v *victim) {
			s := v.clerk.openTopic()
			v.clerk.send(s, nil)
			v.sendSteps(s, v.alloc(small))
		}},
		{name: "QueueSendFindsATopicsQueue", through: in("build"), only: "route", queues: topicQueues[:1], before: (*trial).leaveSubscribers,
			victim: func(v *victim) { v.sendSteps(v.clerk.openTopic(), nil) }},
		{name: "QueueSendDropsTheOldest", through: in("Drop", "Discard"), queues: droppingQueue,
			victim: func(v *victim) { v.sendSteps(v.clerk.post(0, 2), v.alloc(small)) }},
		{name: "QueueSendWakesASleeper", through: in("WakeReceiver"), only: "announce", waits: true, before: (*trial).startSleeper,
			victim: func(v *victim) { v.sendSteps(v.clerk.openSender(0), nil) }},
	}
}

func receiveScenarios() []scenario {
	take := func(v *victim) { v.takeSteps(v.clerk.openReceiver(0)) }
	with := func(use func(*clerk, *delivery)) func(*victim) {
		return func(v *victim) {
			d := v.takeOne()
			v.steps(func() { use(v.clerk, d) })
		}
	}
	leaveOneShared := func(t *trial) {
		h := t.alloc(small)
		t.share(h)
		t.clerk.send(t.clerk.openSender(0), h)
	}
	return []scenario{
		{name: "QueueReceive", through: in("move"), before: (*trial).leaveMessages, victim: take},
		{name: "QueueReceiveAReturnedMessage", through: in("move"), victim: take, before: func(t *trial) {
			t.leaveReturned()
			t.clerk.openReceiver(0) // so that the victim gets a table of its own
		}},
		{name: "QueueReceiveItsOwnReturnedMessage", through: in("Take"), before: (*trial).leaveReturned, victim: take},
		{name: "QueueReceiveOnce", through: in("Claim"), queues: onceQueue, before: (*trial).leaveMessages, victim: take},
		{name: "QueueReceiveASharedBlockOnce", through: in("Promote", "Detach"), only: "deliver", queues: onceQueue, before: (*trial).leaveShared, victim: take},
		{name: "QueueReceiveSleeps", through: in("ArmReceiver", "disarm"), waits: true, before: (*trial).leaveQueue, victim: func(v *victim) {
			r := v.clerk.openReceiver(0)
			if v.clerk.patience = 20 * time.Millisecond; v.StopAt == 0 { // the trace must get as far as sleeping
				v.clerk.patience = time.Second
			}
			v.steps(func() { v.clerk.take(r) })
		}},
		{name: "QueueAck", through: in("FreeQueued", "freeSlow"), before: (*trial).leaveMessages, victim: func(v *victim) {
			// A queued block's word has a 1 where others have their peer, so the victim leaves that slot.
			first := v.peer
			v.open()
			v.clerk.peer = v.peer
			first.finalize()
			with((*clerk).ack)(v)
		}},
		{name: "QueueAckIntoTheCache", through: in("FreeQueued"), before: (*trial).leaveMessages, victim: func(v *victim) {
			v.free(v.alloc(small))
			with((*clerk).ack)(v)
		}},
		{name: "QueueAckOfASharedBlock", through: in("Change"), before: (*trial).leaveShared, victim: with((*clerk).ack)},
		{name: "QueueAckFreesASharedBlock", through: in("Change", "freeRecord"), before: leaveOneShared, victim: with((*clerk).ack)},
		{name: "QueueNack", through: in("finishPromotion", "Return"), before: (*trial).leaveMessages, victim: with((*clerk).nack)},
		{name: "QueueNackDrops", through: in("Discard"), queues: onceQueue, before: (*trial).leaveMessages, victim: with((*clerk).nack)},
		{name: "QueueShareALoan", through: in("addHolder"), before: (*trial).leaveShared, victim: with(func(c *clerk, d *delivery) { c.share(d.hold) })},
		{name: "QueueForward", through: in("finishPromotion", "Change"), only: "Pass", before: func(t *trial) { t.clerk.post(0, 1) }, victim: func(v *victim) {
			s, d := v.clerk.openSender(0), v.takeOne()
			v.sendSteps(s, v.clerk.detach(d))
		}},
	}
}

func endScenarios() []scenario {
	// The victim has a message whose buffer it has freed, so giving it back needs no promotion.
	takeAndFree := func(v *victim) *receiver {
		d := v.takeOne()
		v.free(v.clerk.detach(d))
		return d.from
	}
	return []scenario{
		{name: "QueueCloseASender", through: in("Close"), victim: func(v *victim) {
			s := v.clerk.post(0, 2)
			v.steps(func() { v.clerk.closeSender(s) })
		}},
		{name: "QueueCloseAnIdleSender", through: in("dismantle"), victim: func(v *victim) {
			s := v.clerk.openSender(0)
			v.steps(func() { v.clerk.closeSender(s) })
		}},
		{name: "QueueCloseAReceiver", through: in("Return", "leave"), before: (*trial).leaveMessages, victim: func(v *victim) {
			r := takeAndFree(v)
			v.steps(func() { v.clerk.closeReceiver(r) })
		}},
		{name: "QueueFinalize", through: in("Return"), only: "Recover", before: (*trial).leaveMessages, victim: func(v *victim) {
			takeAndFree(v)
			v.steps(func() { v.clerk.abandon(v.finalize) })
		}},
		{name: "QueuePurge", through: in("Drop", "freeRecord"), purges: true, before: (*trial).leaveEveryKind,
			victim: func(v *victim) { v.steps(func() { v.clerk.purge(0) }) }},
		{name: "QueueDelete", through: in("Drop", "dismantle"), before: (*trial).leaveBacklog,
			victim: func(v *victim) { v.steps(func() { v.clerk.delete(0) }) }},
		{name: "QueueDeleteFreesItsTopic", through: in("Delete"), queues: topicQueues[:1], before: (*trial).fillTopic, during: (*trial).sendPastADeletedQueue,
			victim: func(v *victim) { v.steps(func() { v.clerk.delete(0) }) }},
		{name: "QueueEndATransientOne", through: in("endTransient", "Drop"), queues: transientQueue, victim: func(v *victim) {
			s := v.clerk.post(0, 1)
			v.steps(func() { v.clerk.closeSender(s) })
		}},
	}
}

func (t *trial) fillTopic() {
	t.clerk.closeSender(t.clerk.openSender(0))
	s := t.clerk.openTopic()
	for range t.queues[0].Depth {
		t.clerk.send(s, nil)
	}
}

func (t *trial) sendPastADeletedQueue() {
	if _, exists := t.clerk.stats(0); !exists && !t.clerk.send(t.clerk.senders[0], nil) {
		failf("a queue that has been deleted holds up its topic")
	}
	t.clerk.closeAll()
}

// recoveryOf returns what makes a scenario that stops the peer that recovers a casualty. That peer has not used queues before.
func recoveryOf(prefix string, casualties []scenario) func(name, casualty, diesIn string, diesAt int, only string, through ...string) scenario {
	return func(name, casualty, diesIn string, diesAt int, only string, through ...string) scenario {
		s := casualties[slices.IndexFunc(casualties, func(s scenario) bool { return s.name == casualty })]
		s.name, s.casualty, s.diesIn, s.diesAt, s.only, s.through = prefix+"RecoveryOf"+name, casualty, diesIn, diesAt, only, through
		s.victim = func(v *victim) { v.steps(func() { must(mpool.StatsOf(v.pool)) }) }
		return s
	}
}

func queueRecoveryScenarios(casualties []scenario) []scenario {
	after := recoveryOf("Queue", casualties)
	return []scenario{
		after("AProposal", "QueueCreate", "Create", 6, "Recover", "Recover"),
		after("AHalfBuiltTable", "QueueOpenReceiver", "build", 12, "dismantle", "dismantle"),
		after("AnUnpublishedMessage", "QueueSend", "fanOut", 4, "repairTable", "FreeAndOffer"),
		after("APublishedMessage", "QueueSend", "fanOut", 6, "Recover", "repairTable"),
		after("ACountedMessage", "QueueSendShared", "Change", 2, "repairTable", "Confirm", "Change"),
		after("ADrop", "QueueSendDropsTheOldest", "move", 4, "Recover", "Settle", "Discard"),
		after("AMove", "QueueReceive", "move", 4, "Recover", "Settle", "Return"),
		after("AMoveThatWasNotMade", "QueueReceive", "move", 2, "repairTable", "repairCell"),
		after("AClaim", "QueueReceiveOnce", "Claim", 2, "repairTable", "Discard"),
		after("ADetachment", "QueueReceiveASharedBlockOnce", "Change", 2, "repairTable", "Confirm", "Discard"),
		after("AnAck", "QueueAckFreesASharedBlock", "Release", 2, "repairTable", "Change", "freeRecord"),
		after("APromotion", "QueueNack", "finishPromotion", 1, "reclaimRecord", "finishPromotion"),
		after("APromotionThatWasNotMade", "QueueNack", "Promote", 12, "reclaimRecord", "finishPromotion", "freeRecord"),
		after("ATransientQueue", "QueueEndATransientOne", "Delete", 1, "Recover", "Drop", "dismantle"),
	}
}
