"""Buffers, and the rule that a view never outlasts its hold."""

import ctypes
import functools
import math
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from . import _c
from ._c import lib
from ._errors import TIMED_OUT, AllocTimedOutError, StaleError
from ._resource import Local, Peer, Resource, lock, untrack

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray


@functools.lru_cache(maxsize=1024)
def _array_type(size: int) -> Any:
    return ctypes.c_ubyte * size


_nothing: Callable[[], Any] = type(None)


def _stale() -> StaleError:
    return StaleError("this buffer has ended: it was freed, sent, acknowledged or transferred")


class Hold(Resource):
    """A hold on a block. Its views are of an array that refers to it, so it ends only after them."""

    __slots__ = ("buffer", "readers", "writers")
    buffer: "weakref.ref[Buffer]"  # is set with the first view
    rank = 1

    def __init__(self, peer: Peer, raw: _c.Buffer) -> None:
        self.readers = self.writers = _nothing  # weak references to those arrays
        Resource.__init__(self, peer, lib.free, raw)

    def viewed(self) -> bool:
        return self.readers() is not None or self.writers() is not None

    def view(self, buffer: "Buffer", writable: bool) -> memoryview:
        array = self.writers() if writable else self.readers()
        if array is None:
            raw = self.raw
            address = raw.data
            if not address or self.weak() is None:  # the collector has ended it, or is about to
                raise _stale()
            array = _array_type(raw.size).from_address(address)
            array.hold, self.buffer = self, weakref.ref(buffer)
            untrack(array)
            if writable:
                self.writers = weakref.ref(array)
            else:
                self.readers = weakref.ref(array)
            if raw.data != address:  # the lock does not keep out a signal handler of this thread
                del array
                raise _stale()
        view = memoryview(array).cast("B")
        return view if writable else view.toreadonly()

    def duplicate(self) -> "Hold":
        twin, handle = Hold(self.peer, _c.Buffer()), _c.Handle()
        _c.check(lib.share(self.raw, handle) or getattr(lib, "import")(self.peer.raw, handle.text, twin.raw))
        return twin

    def close(self) -> None:
        if not self.viewed():
            Resource.close(self)
        elif (buffer := self.buffer()) is not None:
            buffer._hold = None  # which leaves the hold to its views


class Buffer(Local):
    """A piece of a pool's memory, which this process holds until it frees, sends or drops the buffer.

    The memory stays for as long as any view of it does, and so does the pool.
    """

    __slots__ = ("__weakref__", "_hold", "_peer", "_size", "_writable")

    def __init__(self, hold: Hold, writable: bool) -> None:
        self._hold: Hold | None = hold
        self._peer = hold.peer
        self._size: int = hold.raw.size
        self._writable = writable

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        return f"<mcapool.Buffer of {self._size} bytes{'' if self._hold else ', ended'}>"

    def __enter__(self) -> "Buffer":
        return self

    def __exit__(self, *_: object) -> None:
        if not self._peer.inherited:
            self._free()

    def view(self, *, writable: bool | None = None) -> memoryview:
        """Returns the bytes, without a copy.

        Unless you say otherwise, the view is read-only if others may be reading the buffer: if
        it was received, imported or got by name, or has been shared or stored.
        """
        if writable is None:
            writable = self._writable
        with lock:
            hold = self._held()
            return hold.view(self, writable) if self._size else memoryview(bytearray() if writable else b"")

    def array(
        self, dtype: "DTypeLike" = "uint8", shape: int | Sequence[int] = -1, *, writable: bool | None = None
    ) -> "NDArray[Any]":
        """Returns a numpy array over the start of view(), or with a -1 in its shape, over all of it."""
        import numpy

        dimensions = tuple(shape) if isinstance(shape, Sequence) else (shape,)
        count = -1 if -1 in dimensions else math.prod(dimensions)
        array: NDArray[Any] = numpy.frombuffer(self.view(writable=writable), dtype, count).reshape(dimensions)
        return array

    def free(self) -> None:
        """Ends the buffer. Its memory goes with its last view."""
        with lock:
            hold, self._hold = self._held(), None
        hold.close()

    def _free(self) -> None:
        with lock:
            hold, self._hold = self._hold, None
        if hold:
            hold.close()

    def realloc(self, size: int) -> None:
        """Resizes the buffer, which may move. It must have no view, and its block no other holder."""
        _c.size("size", size)
        with lock:
            hold = self._unviewed("realloc")
            try:
                _c.check(lib.realloc(self._peer.raw, hold.raw, size))
                self._writable = True
            finally:
                self._size = hold.raw.size

    def share(self) -> str:
        """Returns a handle that any peer may import while somebody holds the block."""
        handle = _c.Handle()
        self._publish("share", lambda raw: lib.share(raw, handle))
        return str(handle.text, "ascii")

    def transfer(self) -> str:
        """Turns the buffer, which must have no view, into a handle that one import turns back."""
        handle = _c.Handle()
        with lock:
            _c.check(lib.transfer(self._unviewed("transfer").raw, handle))
            self._hold = None
        return str(handle.text, "ascii")

    def _held(self) -> Hold:
        hold = self._hold
        if self._peer.closed:
            self._peer.check()
        if hold is None:
            raise _stale()
        return hold

    def _unwritten(self, verb: str) -> Hold:
        hold = self._held()
        if hold.writers() is not None:
            raise BufferError(f"cannot {verb} a buffer while a writable view or array of it is alive: del that first")
        return hold

    def _unviewed(self, verb: str) -> Hold:
        hold = self._held()
        if hold.viewed():
            raise BufferError(f"cannot {verb} a buffer while a view or array of it is alive: del that first")
        return hold

    def _publish(self, verb: str, call: Callable[[_c.Buffer], int]) -> None:
        """Makes a call after which others may read the block."""
        with lock:
            hold, writable, self._writable = self._unwritten(verb), self._writable, False
            if result := call(hold.raw):
                self._writable = writable
                raise _c.error(result)


def checked(buffer: Buffer) -> Buffer:
    if not isinstance(buffer, Buffer):
        raise TypeError(f"the buffer is a {type(buffer).__name__}: allocate one in the pool, and fill its view()")
    return buffer


def _failure(result: int) -> Exception:
    return _c.error(result, AllocTimedOutError if result == TIMED_OUT else None)


def allocate(peer: Peer, call: Callable[[int, _c.Buffer], int], timeout: float | None) -> Buffer:
    """Makes a call that allocates, and is given a time-out."""
    hold, left = Hold(peer, _c.Buffer()), _c.milliseconds(timeout)
    result = call(left if 0 <= left <= _c.SLICE_MS else _c.SLICE_MS, hold.raw)
    if result == TIMED_OUT and not 0 <= left <= _c.SLICE_MS:
        _Waiter(hold, call, left - _c.SLICE_MS if left > 0 else -1).finish()
    elif result:
        raise _failure(result)
    return Buffer(hold, True)


class _Waiter(threading.Thread):
    """Waits for room in long calls, since each goes to the back of the line. Its caller can answer Ctrl-C."""

    SLICE_MS = 10_000  # how long it may outlast that caller

    def __init__(self, hold: Hold, call: Callable[[int, _c.Buffer], int], left: int) -> None:
        super().__init__(name="mcapool alloc", daemon=True)
        self._hold, self._call, self._left = hold, call, left
        self._wanted = True
        self._failures: list[Exception] = []

    def run(self) -> None:
        while self._wanted:
            last = 0 <= self._left <= self.SLICE_MS
            result = self._call(self._left if last else self.SLICE_MS, self._hold.raw)
            if result != TIMED_OUT or last:
                self._failures += [_failure(result)] if result else []
                break
            self._left -= self.SLICE_MS
        if not self._wanted:
            self._hold.end()

    def finish(self) -> None:
        try:
            self.start()
            while self.is_alive():
                self.join(_c.SLICE_MS / 1000)  # a signal may come to a thread that is not Python's
                self._hold.peer.check()  # views may keep a closed pool from ending the wait
        finally:
            self._wanted = False
        if self._failures:
            raise self._failures.pop()


class Registration(Local):
    """Pinned memory, and the keys by which a device reaches it. It keeps that memory until deregistered or dropped."""

    __slots__ = ("_resource", "lkey", "rkey")

    def __init__(self, resource: Resource) -> None:
        self._resource = resource
        self.lkey: int = resource.raw.lkey
        self.rkey: int = resource.raw.rkey

    def __enter__(self) -> "Registration":
        return self

    def __exit__(self, *_: object) -> None:
        self.deregister()

    def deregister(self) -> None:
        self._resource.end()
