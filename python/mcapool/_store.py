"""Buffers under names."""

import ctypes
import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from . import _c
from ._buffer import Buffer, Hold, checked
from ._c import lib
from ._errors import EMPTY
from ._resource import Local, Peer, Resource


@dataclasses.dataclass(frozen=True)
class Entry:
    """Describes a stored buffer."""

    name: str
    size: int
    header: bytes


def _span(name: str | bytes) -> tuple[bytes, int]:
    encoded = name.encode(errors="surrogateescape") if isinstance(name, str) else _c.data(name)
    return encoded, len(encoded)


def walk(peer: Peer, begin: Callable[[_c.Id], int], step: Any, into: ctypes.Structure) -> Iterator[Any]:
    """Yields the same structure, filled in with each element of a list."""
    cursor = Resource(peer, lib.cursor_close, _c.Id())
    _c.check(begin(cursor.raw))
    while (result := step(cursor.raw, ctypes.byref(into), ctypes.sizeof(into))) != EMPTY:
        _c.check(result)
        yield into


class Store(Local):
    """A pool's names. A stored buffer stays until it is deleted or replaced, whoever dies meanwhile."""

    __slots__ = ("_peer", "_presence")

    def __init__(self, presence: Resource) -> None:
        self._presence, self._peer = presence, presence.peer

    def put(self, name: str | bytes, buffer: Buffer | None, header: bytes = b"") -> None:
        """Stores a buffer in place of what the name had. The caller keeps it, read-only.

        It raises BufferError while a writable view is alive.
        """
        self._peer.check()
        self._store(partial(lib.store_put, self._peer.raw, *_span(name)), buffer, header)

    def _store(self, call: Callable[..., int], buffer: Buffer | None, header: bytes) -> None:
        header = _c.data(header)
        if buffer is None:
            return _c.check(call(_c.Buffer(), header, len(header)))
        checked(buffer)._publish("store", lambda raw: call(raw, header, len(header)))

    def get(self, name: str | bytes) -> tuple[Buffer, bytes]:
        """Returns a buffer of the caller's own and the header, or raises KeyError."""
        hold, header = Hold(self._peer, _c.Buffer()), _c.Header()
        _c.check(lib.store_get(self._peer.raw, *_span(name), hold.raw, header))
        return Buffer(hold, False), header.read()

    def delete(self, name: str | bytes) -> None:
        """Removes a name, or raises KeyError. Those who have its buffer keep it."""
        self._peer.check()
        _c.check(lib.store_delete(self._peer.raw, *_span(name)))

    def get_or_load(
        self, name: str | bytes, load: Callable[[], tuple[Buffer, bytes]], *, timeout: float | None = None
    ) -> tuple[Buffer, bytes]:
        """Is get() that calls load for a missing name, and stores the buffer and the header that it returns.

        Of all who miss one name, in any process, one calls load and the rest wait.
        If it raises or dies, another takes over.
        """
        pool, span, header = self._peer.raw, _span(name), _c.Header()
        hold, turn = Hold(self._peer, _c.Buffer()), Resource(self._peer, lib.load_abandon, _c.Id())

        def ask(ms: int) -> int:
            self._peer.check()
            return lib.store_get_or_load(pool, *span, ms, hold.raw, header, turn.raw)

        try:
            while True:
                _c.check(_c.wait(ask, timeout, sliced=True))  # views may keep a closed pool from ending the wait
                if not turn.raw.id:
                    return Buffer(hold, False), header.read()
                self._store(partial(lib.load_finish, turn.raw), *load())
        finally:
            turn.end()  # now, and not when a traceback lets go of it

    def list(self, prefix: str | bytes = "") -> list[Entry]:
        """Returns the names that begin with prefix, in order."""
        peer = self._peer
        entries = walk(
            peer, lambda out: lib.store_list(peer.raw, *_span(prefix), out), lib.cursor_next_entry, _c.Entry()
        )
        return [
            Entry(bytes(e.name)[: e.name_size].decode(errors="surrogateescape"), e.size, e.header.read())
            for e in entries
        ]
