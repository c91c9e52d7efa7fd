"""Buffers that pass between Go, Python and C processes without a copy, and outlive any of them.

A process that opens a pool is one of its peers. If it dies, what it held is freed, and
its messages are delivered again. Time-outs are in seconds, and None waits for ever.
"""

from . import _fork  # noqa: F401, for its hooks
from ._buffer import Buffer, Registration
from ._errors import (
    AllocTimedOutError,
    ClosedError,
    CorruptError,
    EmptyError,
    Error,
    ForkedError,
    FullError,
    InvalidError,
    LeakError,
    NoMemoryError,
    NotExistError,
    StaleError,
    TimedOutError,
    TooLargeError,
    UnavailableError,
    UnsupportedError,
)
from ._pool import Pool, Stats, inherit, open, open_config
from ._queue import Message, QueueStats, Receiver, Sender
from ._store import Entry, Store

__all__ = [
    "AllocTimedOutError",
    "Buffer",
    "ClosedError",
    "CorruptError",
    "EmptyError",
    "Entry",
    "Error",
    "ForkedError",
    "FullError",
    "InvalidError",
    "LeakError",
    "Message",
    "NoMemoryError",
    "NotExistError",
    "Pool",
    "QueueStats",
    "Receiver",
    "Registration",
    "Sender",
    "StaleError",
    "Stats",
    "Store",
    "TimedOutError",
    "TooLargeError",
    "UnavailableError",
    "UnsupportedError",
    "inherit",
    "open",
    "open_config",
]

for _name in __all__:  # tracebacks, help and pickles then have the public names
    globals()[_name].__module__ = __name__
