"""Senders, receivers and their messages."""

import ctypes
import dataclasses
import os
from collections.abc import AsyncIterator, Iterator
from typing import Any

from . import _c
from ._buffer import Buffer, Hold, allocate, checked
from ._c import lib
from ._errors import ClosedError, NoMemoryError, StaleError, TimedOutError
from ._resource import Local, Resource, Simple, lock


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

    def __init__(self, resource: Simple) -> None:
        self._resource = resource

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes it, and ends the calls that wait in it. Dropping it does the same."""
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
        hold = sent = checked(buffer)._take("send", with_readers=True)
        try:
            if hold.readers() is not None:
                sent = hold.duplicate()
            raw = sent.raw
            _c.check(_c.wait(lambda ms: lib.send(sender, raw, header, len(header), ms), timeout))
        except BaseException:
            if sent.raw.data or not buffer._size:
                buffer._hold = hold
            raise
        sent.leave()

    def receivers(self) -> int:
        """Counts the living receivers."""
        return self._count(lib.sender_receivers)


class _Lease(Resource):
    """A message that has not been acknowledged."""

    __slots__ = ("acknowledged", "receiver")
    rank = -1

    def __init__(self, receiver: Simple) -> None:
        self.receiver: Simple | None = receiver
        self.acknowledged = False
        super().__init__(receiver.peer, _c.Message())

    def _end(self) -> int:
        result: int = (lib.ack if self.acknowledged else lib.nack)(self.raw)
        return result

    def close(self) -> None:
        if not self.acknowledged:  # or else the hold of some views rests on it
            self.end()


class Message(Local):
    """One delivery. Unless it is acknowledged it is delivered again, also if it is dropped.

    In a with statement it is acknowledged at the end, or given back if there is an exception.
    """

    __slots__ = ("__weakref__", "_lease", "buffer", "delivery", "header")

    def __init__(self, lease: _Lease, hold: Hold) -> None:
        self._lease: _Lease | None = lease
        self.buffer = Buffer(hold, False)
        self.header: bytes = lease.raw.header.read()
        self.delivery: int = lease.raw.delivery

    def __repr__(self) -> str:
        return f"<mcapool.Message of {len(self.buffer)} bytes, header {self.header!r}, delivery {self.delivery}>"

    def __enter__(self) -> "Message":
        return self

    def __exit__(self, exception: object, *_: object) -> None:
        if self._lease is None or self._lease.peer.inherited:
            return
        if exception is None:
            self.ack()
        else:
            self._take().end()
            self.buffer._free()

    def ack(self) -> None:
        """Ends the message and its buffer. Views of that stay valid."""
        with lock:
            lease, hold, self.buffer._hold = self._take(), self.buffer._hold, None
        if hold is not None and hold.raw.id == lease.raw.buffer.id and hold.viewed():
            try:
                twin = hold.duplicate()
            except NoMemoryError:  # there is no record for a second hold, so the message keeps the block until then
                hold.afterwards, lease.acknowledged = lease, True
                return
            hold.raw, twin.raw = twin.raw, hold.raw
        try:
            _c.check(lib.ack(lease.raw))
        finally:
            lease.leave()

    def nack(self) -> None:
        """Gives the message back, to be delivered again. Its buffer stays the caller's."""
        lease = self._take()
        try:
            _c.check(lib.nack(lease.raw))
        finally:
            lease.leave()

    def _take(self) -> _Lease:
        with lock:
            lease = self._lease
            if lease is None:
                raise StaleError("this message was already acknowledged or given back: do either once")
            if lease.peer.closed:
                lease.peer.check()
            self._lease = None
        return lease


class Receiver(_End):
    """Takes messages from one queue. A for or async for loop receives until it is closed."""

    __slots__ = ()

    def __enter__(self) -> "Receiver":
        return self

    def receive(self, timeout: float | None = None) -> Message:
        """Waits for a message, or raises TimeoutError."""
        receiver, lease = self._resource.raw, _Lease(self._resource)
        raw = lease.raw
        hold = Hold(lease.peer, raw.buffer)
        if result := _c.wait(lambda ms: lib.receive(receiver, ms, raw), timeout):
            raise _c.error(result)
        return Message(lease, hold)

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
            # The loop has one callback for each descriptor, and other tasks may be waiting here too.
            with lock:
                fd = os.dup(self.fileno())
            ready = asyncio.Event()
            timer = None if deadline is None else loop.call_at(deadline, ready.set)
            try:
                loop.add_reader(fd, ready.set)
                await ready.wait()
            finally:
                loop.remove_reader(fd)
                os.close(fd)
                if timer:
                    timer.cancel()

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
