"""Senders, receivers and their messages."""

import ctypes
import dataclasses
import os
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from . import _c
from ._buffer import Buffer, Hold, allocate, checked
from ._c import lib
from ._errors import ClosedError, NoMemoryError, StaleError, TimedOutError
from ._resource import Local, Resource, lock

if TYPE_CHECKING:
    import asyncio


@dataclasses.dataclass(frozen=True)
class QueueStats:
    """A queue at about one moment."""

    name: str
    topic: str
    depth: int
    max_deliveries: int
    drop_oldest: bool
    transient: bool
    waiting: int
    waiting_bytes: int
    oldest_ms: int
    unacknowledged: int
    senders: int
    receivers: int
    drops: int
    redeliveries: int


class _End(Local):
    __slots__ = ("__weakref__", "_resource")

    def __init__(self, resource: Resource) -> None:
        self._resource = resource

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes it, and ends the calls that wait in it. Dropping it does the same."""
        with lock:
            self._resource.end()

    def _count(self, function: Any) -> int:
        count = ctypes.c_int64()
        _c.check(function(self._resource.raw, count))
        return count.value


class Sender(_End):
    """Sends to one queue, or to the queues of a topic."""

    __slots__ = ()

    def __enter__(self) -> "Sender":
        return self

    def alloc(self, size: int, *, timeout: float | None = None) -> Buffer:
        """Returns a buffer to send, once the queue could take it."""
        sender = self._resource.raw
        _c.size("size", size)
        return allocate(self._resource.peer, lambda ms, out: lib.sender_alloc(sender, size, ms, out), timeout)

    def send(self, buffer: Buffer | None, header: bytes = b"", *, timeout: float | None = None) -> None:
        """Puts the buffer in the queue, with a copy of the header. After a failure the caller still has it.

        It raises BufferError while a writable view is alive. Read-only views stay valid.
        """
        sender, header = self._resource.raw, _c.data(header)
        if buffer is None:
            return _c.check(_c.wait(lambda ms: lib.send(sender, _c.Buffer(), header, len(header), ms), timeout))
        hold = sent = None
        try:
            with lock:  # the buffer gives no view while the call waits
                hold = sent = checked(buffer)._unwritten("send")
                buffer._hold = None
                if hold.readers() is not None:
                    sent = hold.duplicate()
            raw = sent.raw
            if result := _c.wait(lambda ms: lib.send(sender, raw, header, len(header), ms), timeout):
                raise _c.error(result)
        except BaseException:
            if sent and (sent.raw.data or not buffer._size):
                buffer._hold = hold
            if sent and sent is not hold:
                sent.end()
            raise
        sent.leave()

    def receivers(self) -> int:
        """Counts the living receivers."""
        return self._count(lib.sender_receivers)


class _Lease(Resource):
    """A message that has not been acknowledged."""

    __slots__ = ()
    rank = -1


class Message(Local):
    """One delivery. Unless it is acknowledged it is delivered again, also if it is dropped.

    In a with statement it is acknowledged at the end, or given back if there is an exception.
    """

    __slots__ = ("__weakref__", "_hold", "_lease", "buffer", "delivery", "header")

    def __init__(self, lease: _Lease, hold: Hold) -> None:
        self._lease: _Lease | None = lease
        self._hold = hold.weak  # views keep it even if the buffer is freed or sent
        self.buffer = Buffer(hold, False)
        self.header: bytes = lease.raw.header.read()
        self.delivery: int = lease.raw.delivery

    def __repr__(self) -> str:
        return f"<mcapool.Message of {len(self.buffer)} bytes, header {self.header!r}, delivery {self.delivery}>"

    def __enter__(self) -> "Message":
        return self

    def __exit__(self, exception: object, *_: object) -> None:
        lease = self._lease
        if lease is None or lease.peer.inherited:
            return
        if exception is None:
            return self.ack()
        self._lease = None
        try:
            self.buffer._free()
        finally:
            lease.end()

    def ack(self) -> None:
        """Ends the message and its buffer. Views of that stay valid."""
        with lock:
            lease, hold, self.buffer._hold = self._take(), self._hold(), None
            if hold is not None and hold.viewed():
                try:
                    twin = hold.duplicate()
                except NoMemoryError:  # there is no record for a second hold, so the ack must wait for the views
                    lease.__del__, hold.keeps = partial(lib.ack, lease.raw), lease
                    lease.peer.members.discard(lease.weak)
                    return
                if twin.raw.data:  # or else a signal handler has closed the pool
                    hold.raw, hold.__del__, twin.raw, twin.__del__ = twin.raw, twin.__del__, hold.raw, hold.__del__
                    hold = twin
            if result := lib.ack(lease.raw):
                raise _c.error(result)
            lease.leave()
            if hold is not None and not hold.raw.data:
                hold.leave()

    def nack(self) -> None:
        """Gives the message back, to be delivered again. Its buffer stays the caller's."""
        with lock:
            lease = self._take()
            _c.check(lib.nack(lease.raw))
            lease.leave()

    def _take(self) -> _Lease:
        lease = self._lease
        if lease is None:
            raise StaleError("this message was already acknowledged or given back: do either once")
        if lease.peer.closed:
            lease.peer.check()
        self._lease = None
        return lease


class Receiver(_End):
    """Takes messages from one queue. A for or async for loop receives until it is closed."""

    __slots__ = ("_watches",)

    def __init__(self, resource: Resource) -> None:
        super().__init__(resource)
        self._watches: dict[asyncio.AbstractEventLoop, tuple[int, list[asyncio.Event]]] = {}

    def __enter__(self) -> "Receiver":
        return self

    def receive(self, timeout: float | None = None) -> Message:
        """Waits for a message, or raises TimeoutError."""
        receiver, raw = self._resource, _c.Message()
        lease, hold = _Lease(receiver.peer, lib.nack, raw), Hold(receiver.peer, raw.buffer)
        lease.keeps = receiver
        try:
            if result := _c.wait(lambda ms: lib.receive(receiver.raw, ms, raw), timeout):
                raise _c.error(result)
            return Message(lease, hold)
        except BaseException:  # now, and not when a traceback lets go of them
            hold.end()
            lease.end()
            raise

    async def receive_async(self, timeout: float | None = None) -> Message:
        """Is receive() for asyncio. It takes no message until it returns one, so cancelling it loses none."""
        import asyncio

        loop, limit = asyncio.get_running_loop(), _c.milliseconds(timeout)
        deadline = None if limit < 0 else loop.time() + limit / 1000
        await asyncio.sleep(0)  # a queue that is never empty must not keep the loop to itself
        while True:
            try:
                return self.receive(0)
            except TimedOutError:
                if deadline is not None and loop.time() >= deadline:
                    raise
            await self._wait(loop, asyncio.Event(), deadline)

    async def _wait(self, loop: "asyncio.AbstractEventLoop", ready: "asyncio.Event", deadline: float | None) -> None:
        """Waits in line with the loop's other tasks. The loop wakes the first for as long as there may be a message."""
        if loop not in self._watches:
            with lock:
                self._resource.peer.check()
                self._watches[loop] = os.dup(self.fileno()), []  # a copy outlasts close, and is readable after it
        fd, line = self._watches[loop]
        timer = None if deadline is None else loop.call_at(deadline, ready.set)
        line.append(ready)
        try:
            if len(line) == 1:
                loop.add_reader(fd, lambda: line[0].set())
            await ready.wait()
        finally:
            line.remove(ready)
            if timer:
                timer.cancel()
            if not line:
                del self._watches[loop]
                loop.remove_reader(fd)
                os.close(fd)

    def __iter__(self) -> Iterator[Message]:
        return self

    def __next__(self) -> Message:
        try:
            return self.receive()
        except ClosedError:
            raise StopIteration from None

    def __aiter__(self) -> AsyncIterator[Message]:
        return self

    async def __anext__(self) -> Message:
        try:
            return await self.receive_async()
        except ClosedError:
            raise StopAsyncIteration from None

    def fileno(self) -> int:
        """Returns a descriptor for select. It is readable until receive(0) gets no message, and again once that may."""
        fd = ctypes.c_int()
        _c.check(lib.receiver_fd(self._resource.raw, fd))
        return fd.value

    def senders(self) -> int:
        """Counts the living senders."""
        return self._count(lib.receiver_senders)
