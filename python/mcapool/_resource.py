"""What Python owns in the C library, and when that ends.

A resource is made before the call that fills it in, and its destructor ends whatever it then has. So an
exception at any point, KeyboardInterrupt included, loses nothing. Ending a thing twice is harmless,
since the library refuses an id that has ended.

No destructor runs Python code: Ctrl-C would cut that short, and the interpreter would then ignore the
KeyboardInterrupt. Instead __del__ is a slot, in which each object has its call of the C library.
"""

import ctypes
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn
from weakref import ref

from . import _c
from ._c import lib
from ._errors import CLOSED, FORKED, LEAK, NOT_EXIST, STALE, ClosedError, Error, ForkedError

# Keeps a new view apart from the end of its hold, from close and from fork.
lock = threading.RLock()

peers: "set[ref[Peer]]" = set()

_ALREADY_ENDED = (STALE, CLOSED, NOT_EXIST, FORKED)  # a message also ends when its queue is deleted

# The collector runs the destructors of a cycle in any order, while the rest of the cycle can still
# be used. An object that it does not track, with all that this refers to, outlasts the cycle.
untrack = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyObject_GC_UnTrack", ctypes.pythonapi))


class Life:
    """Finalizes a peer when the last member lets go of it."""

    __slots__ = ("__del__", "__weakref__")
    __del__: Any

    def __init__(self, peer: _c.Id, results: list[int]) -> None:
        self.__del__ = partial(results.extend, map(lib.finalize, [peer]))
        untrack(self)


class Peer:
    """An open pool."""

    life: "ref[Life]"

    def __init__(self) -> None:
        self.raw = _c.Id()
        self.members: set[ref[Resource]] = set()
        self.closed = False
        self.inherited = False
        self._finalized: list[int] = []
        peers.add(ref(self, peers.discard))

    def begin(self) -> "Resource":
        """Returns the first member, which only keeps the peer open."""
        life = Life(self.raw, self._finalized)
        self.life = ref(life)
        return Resource(self, bool, _c.Id())

    def check(self) -> None:
        if self.inherited:
            raise ForkedError(
                "this was inherited through fork, and belongs to the parent: open the pool again in the child"
            )
        if self.closed:
            raise ClosedError("the pool is closed: open it again")

    def living(self) -> "list[Resource]":
        return [member for weak in self.members.copy() if (member := weak()) is not None]

    def close(self) -> None:
        """Ends all members but the holds that have views, and raises the first failure."""
        with lock:
            self.closed = True
            life, members = self.life(), sorted(self.living(), key=lambda member: member.rank)
        # Another thread's call may yet fill such a hold in. Finalizing frees it, and that is no leak of the caller's.
        awaited = any(isinstance(member.raw, _c.Buffer) and not member.raw.id for member in members)
        failures = []
        for member in members:
            try:
                member.close()
            except Error as failure:
                failures.append(failure)
        self._finalized.clear()
        del life
        for result in self._finalized:
            if result and result not in _ALREADY_ENDED and not (awaited and result == LEAK):
                failures.append(_c.error(result))
        if failures:
            raise failures[0]


class Resource:
    """A member of a peer: a structure with an id, and the function that ends it."""

    __slots__ = ("__del__", "__weakref__", "keeps", "life", "peer", "raw", "weak")
    __del__: Any
    keeps: object  # is dropped when this has ended
    rank = 0  # a pool that is closed ends its members in this order

    def __init__(self, peer: Peer, end: Callable[[Any], int], raw: Any) -> None:
        self.__del__ = partial(end, raw)
        self.peer, self.raw, self.life = peer, raw, peer.life()
        self.weak: ref[Any] = ref(self, peer.members.discard)
        peer.members.add(self.weak)
        if peer.closed:  # and it may have missed this one
            self.leave()
            peer.check()

    def end(self) -> None:
        """Ends it in the library, unless that has been done."""
        result = self.__del__() if self.raw.id else 0
        failure = _c.error(result) if result and result not in _ALREADY_ENDED else None
        self.leave()
        if failure:
            raise failure

    def leave(self) -> None:
        """Follows a call that has ended it."""
        self.__del__ = int  # which does nothing, and returns the result for success
        self.keeps = self.life = None

    def close(self) -> None:
        if self.raw.id:
            self.end()
        else:  # it keeps its destructor, since another thread may be filling it in
            self.life = None


class Local:
    """The base of the classes whose objects mean nothing in another process."""

    __slots__ = ()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"a mcapool.{type(self).__name__} cannot be pickled or copied: "
            "open the pool in the other process, and send it buffers through a queue of the pool"
        )
