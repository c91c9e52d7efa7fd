"""What Python owns in the C library, and when that ends.

A resource is made before the call that fills it in, and its destructor ends whatever it then has. So an
exception at any point, KeyboardInterrupt included, loses nothing. Ending a thing twice is harmless,
since the library refuses an id that has ended.
"""

import threading
import weakref
from typing import Any, NoReturn

from . import _c
from ._c import lib
from ._errors import CLOSED, FORKED, STALE, ClosedError, ForkedError

# Keeps a new view, or a new member of a peer, apart from the end of its hold, from close and from fork.
lock = threading.RLock()

peers: "set[Peer]" = set()

_ALREADY_ENDED = (STALE, CLOSED, FORKED)


class Peer:
    """An open pool. It is finalized when the last of its members has ended."""

    def __init__(self) -> None:
        self.raw = _c.Id()
        self.members: dict[int, weakref.ref[Resource]] = {}
        self.closed = False
        self.inherited = False
        peers.add(self)

    def check(self) -> None:
        if self.inherited:
            raise ForkedError(
                "this was inherited through fork, and belongs to the parent: open the pool again in the child"
            )
        if self.closed:
            raise ClosedError("the pool is closed: open it again")

    def living(self) -> "list[Resource]":
        return [member for ref in self.members.copy().values() if (member := ref()) is not None]

    def close(self) -> None:
        """Ends all members but the holds that have views, and raises the first failure."""
        with lock:
            self.closed = True
        failures = []
        for member in sorted(self.living(), key=lambda member: member.rank):
            try:
                member.close()
            except Exception as failure:
                failures.append(failure)
        if failures:
            raise failures[0]

    def finalize(self) -> None:
        self.closed = True
        peers.discard(self)
        if self.raw.id and (result := lib.finalize(self.raw)) and result not in _ALREADY_ENDED:
            raise _c.error(result)


class Resource:
    """A member of a peer."""

    __slots__ = ("__weakref__", "peer", "raw")
    rank = 0  # a pool that is closed ends its members in this order

    def __init__(self, peer: Peer, raw: Any) -> None:
        self.peer, self.raw = peer, raw
        peer.members[id(self)] = weakref.ref(self)
        if peer.closed:  # and it may have missed this one
            peer.check()

    def _end(self) -> int:
        raise NotImplementedError

    def end(self) -> None:
        """Ends it in the library, unless that has been done."""
        try:
            if self.raw.id and (result := self._end()) and result not in _ALREADY_ENDED:
                raise _c.error(result)
        finally:
            self.leave()

    def leave(self) -> None:
        members = self.peer.members
        if members.pop(id(self), None) and not members:
            self.peer.finalize()

    def close(self) -> None:
        self.end()

    def __del__(self) -> None:
        if id(self) in self.peer.members:
            self.end()


class Simple(Resource):
    """An id, and the function that ends it."""

    __slots__ = ("_function",)

    def __init__(self, peer: Peer, function: Any, raw: Any = None) -> None:
        self._function = function
        super().__init__(peer, _c.Id() if raw is None else raw)

    def _end(self) -> int:
        result: int = self._function(self.raw)
        return result


class Presence(Resource):
    """Keeps a peer open for a Pool, or for a call in progress."""

    __slots__ = ()
    rank = 3

    def __init__(self, peer: Peer) -> None:
        super().__init__(peer, _c.Id())


class Local:
    """The base of the classes whose objects mean nothing in another process."""

    __slots__ = ()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"a mcapool.{type(self).__name__} cannot be pickled or copied: "
            "open the pool in the other process, and send it buffers through a queue of the pool"
        )
