"""What happens to open pools at a fork, and at the interpreter's exit.

A forked child holds nothing in its parent's pools, and the C library takes their memory away from
it. A view cannot be made to raise, so the child gets a private copy of each buffer that has one.
"""

import atexit
import ctypes
import mmap
import os

from ._buffer import Hold
from ._resource import lock, peers

_copies: list[tuple[int, bytes]] = []

_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def _before() -> None:
    lock.acquire()
    holds = [
        member for peer in peers.copy() for member in peer.living() if isinstance(member, Hold) and member.viewed()
    ]
    blocks = {hold.raw.data: hold.raw.size for hold in holds}
    for address, size in blocks.items():
        _copies.append((address, bytes((ctypes.c_ubyte * size).from_address(address))))


def _in_parent() -> None:
    _copies.clear()
    lock.release()


def _in_child() -> None:
    for peer in peers:
        peer.closed = peer.inherited = True
    peers.clear()
    while _copies:
        address, copy = _copies.pop()
        before = address % mmap.PAGESIZE
        _mprotect(address - before, before + len(copy), mmap.PROT_READ | mmap.PROT_WRITE)
        memoryview((ctypes.c_ubyte * len(copy)).from_address(address)).cast("B")[:] = copy
    lock.release()


def _at_exit() -> None:
    for peer in peers.copy():
        peer.close()


os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
atexit.register(_at_exit)
