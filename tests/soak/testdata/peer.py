"""The mixed scenario's peer in Python.

Package mixed explains the board and the labels, and peer/main.go the arguments.
"""

import mmap
import random
import struct
import sys
from contextlib import suppress

import mcapool

SEATS, QUEUES, SHARED_NAMES, QUOTA, MAX_SENDS = 8, 4, 12, 256 << 10, 1 << 18
TO_TOPIC = QUEUES
CALM, SIZE = range(2)
ACTS, SENDS, HEARD, PUT_BEGUN, PUT_DONE = range(5)
ROUTE, OUTCOME, DELIVERY = range(3)
ACCEPTED, REFUSED = 1, 2
RECEIVED, ACKNOWLEDGING, ACKNOWLEDGED = 1, 2, 3

directory, seat = sys.argv[1], int(sys.argv[2])
random.seed(sys.argv[3])
below = random.randrange
board = memoryview(mmap.mmap(3, 0))
orders, own, sent = board.cast("Q"), board[64 + 64 * seat :].cast("Q"), board[64 + 64 * SEATS :]


def any_timeout():
    return 0.001 if below(64) == 0 else 0


def header_of(tag, size, number):
    return struct.pack("<QII", tag, size, number) * (tag % 16 + 1)


def content(tag, size):
    return (struct.pack("<Q", tag) * (size // 8 + 1))[:size]


def verify(buffer, header):
    tag, size, number = struct.unpack_from("<QII", header)
    assert header == header_of(tag, size, number), header
    assert bytes(buffer.view()) == content(tag, size), header
    return tag, number


class Peer:
    """Leaves most buffers to be freed when they are dropped."""

    def __init__(self, pool):
        self.pool, self.senders, self.receivers = pool, {}, {}

    def sender(self, route):
        if route not in self.senders:
            self.senders[route] = self.pool.topic("events") if route == TO_TOPIC else self.pool.sender(str(route))
        return self.senders[route]

    def fresh(self, source):
        tag, size = random.getrandbits(64), below(1 << below(19))
        buffer = source.alloc(size, timeout=any_timeout())
        if size:
            buffer.view()[:] = content(tag, size)
        return buffer, tag

    def send(self, route, buffer, tag):
        if own[SENDS] == MAX_SENDS:
            return
        number = seat * MAX_SENDS + own[SENDS]
        own[SENDS] += 1
        sent[8 * number + ROUTE] = route
        try:
            self.sender(route).send(buffer, header_of(tag, len(buffer), number), timeout=any_timeout())
            sent[8 * number + OUTCOME] = ACCEPTED
        except TimeoutError:
            sent[8 * number + OUTCOME] = REFUSED

    def put(self, name, buffer, tag):
        self.pool.store.put(str(name), buffer, header_of(tag, len(buffer), name))

    def receive(self, queue):
        if queue not in self.receivers:
            self.receivers[queue] = self.pool.receiver(str(queue), attach_only=True)
        message = self.receivers[queue].receive(any_timeout())
        tag, number = verify(message.buffer, message.header)
        stage = 8 * number + DELIVERY + queue
        assert sent[stage] != ACKNOWLEDGED, message
        sent[stage] = RECEIVED
        own[HEARD] |= 1 << number // MAX_SENDS
        size, action = len(message.buffer), below(16)
        view = message.buffer.view() if below(4) == 0 else None
        if action == 0:
            return  # dropping the message gives it back
        if action == 1:
            self.put(below(SHARED_NAMES), message.buffer, tag)
        elif action == 2:
            with suppress(mcapool.NoMemoryError):  # for the view's own hold
                self.send(below(TO_TOPIC + 1), message.buffer, tag)
        sent[stage] = ACKNOWLEDGING
        message.ack()
        sent[stage] = ACKNOWLEDGED
        assert view is None or bytes(view) == content(tag, size)

    def load(self, name):
        buffer, tag = self.fresh(self.pool)
        return buffer, header_of(tag, len(buffer), name)

    def act(self):
        action, name, route, store = below(100), below(SHARED_NAMES), below(TO_TOPIC + 1), self.pool.store
        if action < 20:
            self.send(route, *self.fresh(self.sender(route) if action < 2 else self.pool))
        elif action < 72:
            self.receive(below(QUEUES))
        elif action < 78:
            self.put(name, *self.fresh(self.pool))
        elif action < 81:
            buffer, own[PUT_BEGUN] = self.fresh(self.pool)
            self.put(SHARED_NAMES + seat, buffer, own[PUT_BEGUN])
            own[PUT_DONE] = own[PUT_BEGUN]
        elif action < 86:
            with suppress(mcapool.NotExistError):
                assert verify(*store.get(str(name)))[1] == name
        elif action < 90:
            assert verify(*store.get_or_load(str(name), lambda: self.load(name), timeout=0.001))[1] == name
        elif action < 95:
            with suppress(mcapool.NotExistError):
                store.delete(str(name))
        else:
            with suppress(mcapool.InvalidError, mcapool.UnavailableError):
                self.pool.resize(orders[SIZE])


calm = False
while not calm:
    with mcapool.open("mixed", dir=directory, create=False, quota=QUOTA) as pool:
        peer = Peer(pool)
        for _ in range(below(1000)):
            if calm := orders[CALM]:
                pool.alloc(QUOTA, timeout=None).free()  # only a quota that is back at zero grants all of itself
                break
            with suppress(mcapool.NoMemoryError, mcapool.TimedOutError):
                peer.act()
            own[ACTS] += 1
