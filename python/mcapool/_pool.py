"""Opening a pool, and all that begins with one."""

import ctypes
import dataclasses
import os
from collections.abc import Callable
from typing import Any, TypeVar

from . import _c
from ._buffer import Buffer, Hold, Registration, allocate
from ._c import lib
from ._queue import QueueStats, Receiver, Sender
from ._resource import Local, Peer, Resource
from ._store import Store, walk


@dataclasses.dataclass(frozen=True)
class Stats:
    """A pool at about one moment, with the fields of mpool.Stats in Go."""

    live_buffers: int
    live_bytes: int
    transit_buffers: int
    transit_bytes: int
    committed_bytes: int
    metadata_bytes: int
    pinned_bytes: int
    capacity_bytes: int
    peers: int
    refusals: int
    waits: int
    recoveries: int
    transit_expiries: int
    unlinked: bool
    cache_hits: int
    cache_misses: int
    cache_evictions: int
    largest_free_run_bytes: int
    waiters: int
    profile_failing: bool


_Figures = TypeVar("_Figures", Stats, QueueStats)


def _structure_for(figures: type[_Figures]) -> ctypes.Structure:
    """Returns the C structure that has the same fields."""
    text = ctypes.c_char * (_c.MAX_NAME + 1)
    fields = [(field.name, text if field.type is str else ctypes.c_int64) for field in dataclasses.fields(figures)]
    structure: ctypes.Structure = type(figures.__name__, (ctypes.Structure,), {"_fields_": fields})()
    return structure


def _read(figures: type[_Figures], structure: ctypes.Structure) -> _Figures:
    kinds: dict[Any, Callable[[Any], Any]] = {str: lambda text: text.decode(errors="replace"), int: int, bool: bool}
    return figures(*(kinds[field.type](getattr(structure, field.name)) for field in dataclasses.fields(figures)))


class Pool(Local):
    """An open pool. If it is dropped, it stays open for its buffers, senders and receivers."""

    __slots__ = ("__weakref__", "_peer", "store")

    def __init__(self, call: Callable[[_c.Id], int]) -> None:
        self._peer = Peer()
        self.store = Store(self._peer.begin())
        _c.check(call(self._peer.raw))

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the buffers, gives the messages back and closes the rest. A view keeps its memory."""
        self._peer.close()

    def _open(self) -> _c.Id:
        self._peer.check()
        return self._peer.raw

    def alloc(self, size: int, *, align: int = 0, timeout: float | None = 0) -> Buffer:
        """Returns a buffer with unspecified contents. If the pool is full it raises MemoryError, by default at once."""
        pool = self._peer.raw
        _c.size("size", size)
        _c.size("align", align)
        return allocate(self._peer, lambda ms, out: lib.alloc(pool, size, align, ms, out), timeout)

    def import_handle(self, handle: str) -> Buffer:
        """Returns a buffer for a handle from share() or transfer(), in any language."""
        hold = Hold(self._peer, _c.Buffer())
        _c.check(getattr(lib, "import")(self._peer.raw, _c.text("handle", handle), hold.raw))
        return Buffer(hold, False)

    def register(
        self,
        memory: Any,
        *,
        local_write: bool = False,
        remote_read: bool = False,
        remote_write: bool = False,
        remote_atomic: bool = False,
    ) -> Registration:
        """Pins anything that gives a writable memoryview, with the pool's registrar or else with mlock."""
        view = memoryview(memory).cast("B")
        resource = Resource(self._peer, lib.deregister, _c.Registration())
        resource.keeps = array = (ctypes.c_ubyte * len(view)).from_buffer(view)
        access = sum(
            bool(right) << bit for bit, right in enumerate((local_write, remote_read, remote_write, remote_atomic))
        )
        _c.check(lib.register(self._peer.raw, array, len(view), access, resource.raw))
        return Registration(resource)

    def resize(self, size: int) -> None:
        """Raises the size of a shared pool, in bytes and up to its max_size, while its peers run."""
        _c.check(lib.resize(self._open(), _c.size("size", size)))

    def stats(self) -> Stats:
        figures = _structure_for(Stats)
        _c.check(lib.stats_of(self._open(), ctypes.byref(figures), ctypes.sizeof(figures)))
        return _read(Stats, figures)

    def sender(
        self,
        queue: str,
        *,
        depth: int = 0,
        drop_oldest: bool = False,
        max_deliveries: int = 0,
        topic: str = "",
        transient: bool = False,
        attach_only: bool = False,
    ) -> Sender:
        """Creates the queue or attaches to it. The creator's options are the queue's: others may leave them out."""
        options = _options(topic, depth, max_deliveries, drop_oldest, transient, attach_only)
        return Sender(self._attach(lib.open_sender, lib.sender_close, queue, options))

    def receiver(
        self,
        queue: str,
        *,
        depth: int = 0,
        drop_oldest: bool = False,
        max_deliveries: int = 0,
        topic: str = "",
        transient: bool = False,
        attach_only: bool = False,
    ) -> Receiver:
        """Is sender() for the other end."""
        options = _options(topic, depth, max_deliveries, drop_oldest, transient, attach_only)
        return Receiver(self._attach(lib.open_receiver, lib.receiver_close, queue, options))

    def _attach(self, begin: Any, end: Any, queue: str, options: _c.QueueOptions) -> Resource:
        resource = Resource(self._peer, end, _c.Id())
        _c.check(begin(self._peer.raw, _c.text("queue", queue), options, ctypes.sizeof(options), resource.raw))
        return resource

    def topic(self, name: str) -> Sender:
        """Returns a sender to all the queues that have this topic at each send."""
        resource = Resource(self._peer, lib.sender_close, _c.Id())
        _c.check(lib.open_topic(self._peer.raw, _c.text("topic", name), resource.raw))
        return Sender(resource)

    def list_queues(self) -> list[QueueStats]:
        """Describes the queues, in the order of their names."""
        into = _structure_for(QueueStats)
        found = walk(self._peer, lambda out: lib.list_queues(self._peer.raw, out), lib.cursor_next_queue, into)
        return [_read(QueueStats, queue) for queue in found]

    def purge_queue(self, queue: str) -> int:
        """Drops the messages that wait, and returns how many."""
        dropped = ctypes.c_int64()
        _c.check(lib.purge_queue(self._open(), _c.text("queue", queue), dropped))
        return dropped.value

    def delete_queue(self, queue: str) -> None:
        _c.check(lib.delete_queue(self._open(), _c.text("queue", queue)))


def _options(topic: str, depth: int, max_deliveries: int, *flags: bool) -> _c.QueueOptions:
    return _c.QueueOptions(
        _c.text("topic", topic), _c.size("depth", depth), _c.size("max_deliveries", max_deliveries), *map(bool, flags)
    )


def open(name: str, **parameters: str | int | bool | os.PathLike[str] | None) -> Pool:
    """Joins the shared pool with that sm.name, and creates it if there is none.

    The keywords are its parameters, without "sm.": size="1GiB", group="video", mode=0o660, transit_ttl="30s".
    """

    def spell(key: str, value: object) -> bytes:
        value = f"0{value:o}" if key == "mode" and isinstance(value, int) else value
        return _c.text(key, f"{key}={os.fspath(value) if isinstance(value, os.PathLike) else value}")

    given = [spell(key, value) for key, value in parameters.items() if value is not None]
    return Pool(lambda out: lib.open(_c.text("name", name), (ctypes.c_char_p * (len(given) + 1))(*given), out))


def open_config(path: str | os.PathLike[str] | None = None, name: str = "") -> Pool:
    """Opens the pool that a config file and the MPOOL_* variables describe: the default one, or a named one.

    The configuration must choose a component: a private pool needs "components: anon".
    """
    file = None if path is None else _c.text("path", os.fspath(path))
    return Pool(lambda out: lib.open_config(file, _c.text("name", name), out))


def inherit() -> Pool:
    """Joins the pool that the parent process, in Go, gave to sm.Export. It works once."""
    return Pool(lib.inherit)
