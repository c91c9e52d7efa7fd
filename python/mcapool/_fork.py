"""What happens to open pools at a fork, and at the interpreter's exit.

A forked child holds nothing in its parent's pools, and the C library takes their memory away from
it. A view cannot be made to raise, so the child gets a private copy of each buffer that has one.
"""

import atexit
import ctypes
import mmap
import os

from ._buffer import Hold
from ._c import lib
from ._resource import Peer, lock, peers

_copies: list[tuple[int, bytes]] = []

_libc = ctypes.CDLL(None)
_mmap = _libc.mmap
_mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
_MAP_FIXED = 0x10


def _peers() -> list[Peer]:
    return [peer for weak in peers.copy() if (peer := weak()) is not None]


def _before() -> None:
    lock.acquire()
    holds = [member for peer in _peers() for member in peer.living() if isinstance(member, Hold)]
    arrays = {ctypes.addressof(array): array for hold in holds if (array := hold.readers() or hold.writers())}
    _copies.extend((address, bytes(array)) for address, array in arrays.items())


def _in_parent() -> None:
    _copies.clear()
    lock.release()


def _in_child() -> None:
    for peer in _peers():
        peer.closed = peer.inherited = True
    peers.clear()
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED
    for address, copy in _copies:  # a child does not even have the addresses of huge pages
        before = address % mmap.PAGESIZE
        _mmap(address - before, before + len(copy), mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0)
    while _copies:  # only now, since two may share a page
        address, copy = _copies.pop()
        memoryview((ctypes.c_ubyte * len(copy)).from_address(address)).cast("B")[:] = copy
    lock.release()


def _at_exit() -> None:
    """Has the C library finalize what the interpreter never drops, such as the array of a daemon thread.

    Until then the pools stay open, for other exit handlers and for destructors.
    """
    for peer in _peers():
        if peer.raw.id:  # a structure of one word is passed as a pointer is
            _libc["__cxa_atexit"](lib.finalize, ctypes.c_void_p(peer.raw.id), None)


os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
atexit.register(_at_exit)
