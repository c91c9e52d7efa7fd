"""The C library, as mcapool.h declares it."""

import ctypes
import math
import operator
import os
import threading
import time
from collections.abc import Callable
from ctypes import POINTER, Structure, c_char, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

from ._errors import BY_RESULT, TIMED_OUT, Error, InvalidError, UnavailableError

MAX_NAME, MAX_HEADER = 255, 256


class Id(Structure):
    _fields_ = [("id", c_uint64)]


class Buffer(Structure):
    _fields_ = [("data", c_void_p), ("size", c_size_t), ("id", c_uint64)]


class Registration(Structure):
    _fields_ = [("id", c_uint64), ("lkey", c_uint32), ("rkey", c_uint32)]


class Handle(Structure):
    _fields_ = [("text", c_char * 128)]


class Header(Structure):
    _fields_ = [("size", c_size_t), ("bytes", ctypes.c_ubyte * MAX_HEADER)]

    def read(self) -> bytes:
        return bytes(self.bytes)[: self.size] if self.size else b""


class Message(Structure):
    _fields_ = [("id", c_uint64), ("delivery", c_int64), ("buffer", Buffer), ("header", Header)]


class QueueOptions(Structure):
    _fields_ = [("topic", c_char_p)] + [
        (name, c_int64) for name in ("depth", "max_deliveries", "drop_oldest", "transient", "attach_only")
    ]


class Entry(Structure):
    _fields_ = [
        ("name", ctypes.c_ubyte * (MAX_NAME + 1)),
        ("name_size", c_size_t),
        ("size", c_size_t),
        ("header", Header),
    ]


_id, _buffer, _count, _span = POINTER(Id), POINTER(Buffer), POINTER(c_int64), [c_char_p, c_size_t]
_queue = [Id, c_char_p, POINTER(QueueOptions), c_size_t, _id]

_PARAMETERS: dict[str, list[Any]] = {
    "last_error": [],
    "open": [c_char_p, POINTER(c_char_p), _id],
    "open_config": [c_char_p, c_char_p, _id],
    "inherit": [_id],
    "finalize": [Id],
    "resize": [Id, c_size_t],
    "stats_of": [Id, c_void_p, c_size_t],
    "alloc": [Id, c_size_t, c_size_t, c_int64, _buffer],
    "realloc": [Id, _buffer, c_size_t],
    "free": [_buffer],
    "register": [Id, c_void_p, c_size_t, c_uint32, POINTER(Registration)],
    "deregister": [Registration],
    "share": [_buffer, POINTER(Handle)],
    "transfer": [_buffer, POINTER(Handle)],
    "import": [Id, c_char_p, _buffer],
    "open_sender": _queue,
    "open_receiver": _queue,
    "open_topic": [Id, c_char_p, _id],
    "sender_alloc": [Id, c_size_t, c_int64, _buffer],
    "send": [Id, _buffer, *_span, c_int64],
    "sender_receivers": [Id, _count],
    "sender_close": [Id],
    "receive": [Id, c_int64, POINTER(Message)],
    "ack": [POINTER(Message)],
    "nack": [POINTER(Message)],
    "receiver_fd": [Id, POINTER(c_int)],
    "receiver_senders": [Id, _count],
    "receiver_close": [Id],
    "purge_queue": [Id, c_char_p, _count],
    "delete_queue": [Id, c_char_p],
    "store_put": [Id, *_span, _buffer, *_span],
    "store_get": [Id, *_span, _buffer, POINTER(Header)],
    "store_delete": [Id, *_span],
    "store_get_or_load": [Id, *_span, c_int64, _buffer, POINTER(Header), _id],
    "load_finish": [Id, _buffer, *_span],
    "load_abandon": [Id],
    "store_list": [Id, *_span, _id],
    "list_queues": [Id, _id],
    "cursor_next_entry": [Id, POINTER(Entry), c_size_t],
    "cursor_next_queue": [Id, c_void_p, c_size_t],
    "cursor_close": [Id],
}


class _Library:
    """Has the functions without their prefix. It is loaded at the first call, since that starts threads."""

    last_error: Callable[[], bytes]

    def __getattr__(self, name: str) -> Callable[..., int]:
        if name not in _PARAMETERS:
            raise AttributeError(name)
        path = os.environ.get("MCAPOOL_LIBRARY") or os.path.join(os.path.dirname(__file__), "libmcapool.so")
        try:
            library = ctypes.CDLL(path)
            functions = {short: library["mcapool_" + short] for short in _PARAMETERS}
            # It keeps the GIL, so that no thread finalizes a pool while another is half-way through a destructor.
            functions["free"] = ctypes.PyDLL(path)["mcapool_free"]
        except (OSError, AttributeError) as error:
            raise UnavailableError(
                f"mcapool cannot load its C library: {error}: install the wheel, or set MCAPOOL_LIBRARY to its path"
            ) from error
        for short, function in functions.items():
            function.argtypes = _PARAMETERS[short]
        functions["last_error"].restype = c_char_p
        vars(self).update(functions)
        return functions[name]


lib = _Library()


def error(result: int, kind: type[Error] | None = None) -> Error:
    """Returns the exception for this thread's last call."""
    message = lib.last_error().decode(errors="backslashreplace")
    return BY_RESULT.get(result, Error)(message) if kind is None else kind(message)


def check(result: int) -> None:
    if result:
        raise error(result)


def size(argument: str, value: int) -> int:
    """Refuses a number that ctypes would wrap round."""
    if not 0 <= operator.index(value) < 1 << 63:
        raise InvalidError(f"{argument} is {value}: use a number from 0 to 2**63 - 1")
    return value


def text(argument: str, value: str) -> bytes:
    """Encodes a text for C, which would stop reading at a zero."""
    if not isinstance(value, str):
        raise TypeError(f"{argument} is {value!r}: give a str")
    if "\0" in value:
        raise InvalidError(f"{argument} is {value!r}: leave the zero character out")
    return value.encode(errors="surrogateescape")


def data(value: Any) -> bytes:
    """Copies what is like bytes, and refuses the rest."""
    return value if type(value) is bytes else memoryview(value).tobytes()


def milliseconds(timeout: float | None) -> int:
    if timeout is None or timeout > 1e12:
        return -1
    if not timeout >= 0:
        raise InvalidError(f"timeout is {timeout}: use seconds from 0, or None to wait for ever")
    return math.ceil(timeout * 1000)


# Python runs its signal handlers only between calls, and only in the main thread.
SLICE_MS = 50


def wait(call: Callable[[int], int], timeout: float | None, sliced: bool = False) -> int:
    """Returns the result of a call that may wait, which it makes in slices if asked, or to answer Ctrl-C."""
    left = milliseconds(timeout)
    if 0 <= left <= SLICE_MS:
        return call(left)
    began = time.monotonic()
    while (result := call(SLICE_MS)) == TIMED_OUT:
        rest = max(left - int((time.monotonic() - began) * 1000), 1)
        if left > 0 and rest <= SLICE_MS:
            return call(rest)
        if not sliced and threading.current_thread() is not threading.main_thread():
            return call(rest if left > 0 else -1)
    return result
