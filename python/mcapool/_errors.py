"""An exception for each result of the C library. Each is also the one of Python's own that fits."""


class Error(Exception):
    """The base of this package's exceptions."""


class NoMemoryError(Error, MemoryError):
    """The pool, or what backs it, is full for now."""


class TooLargeError(Error, ValueError):
    """The request would not fit even in an empty pool."""


class InvalidError(Error, ValueError):
    """A bad argument or parameter."""


class StaleError(Error, ValueError):
    """A buffer, message, handle or registration that has ended."""


class ClosedError(Error, ValueError):
    """A pool, sender or receiver that has been closed."""


class LeakError(Error):
    """A pool has ended with messages or names that nobody can come back for."""


class CorruptError(Error):
    """Memory or a file does not hold what it must."""


class UnavailableError(Error, OSError):
    """The pool cannot be opened here, or not now."""


class UnsupportedError(Error, NotImplementedError):
    """This pool cannot do that."""


class NotExistError(Error, KeyError):
    """There is no such name or queue."""

    __str__ = Exception.__str__  # a KeyError would quote the text


class TimedOutError(Error, TimeoutError):
    """A call has waited in vain."""


class EmptyError(TimedOutError):
    """The queue has no message for now."""


class FullError(TimedOutError):
    """The queue takes no more messages for now, or the receiver has as many as it can."""


class ForkedError(Error, RuntimeError):
    """This was inherited through fork, and belongs to the parent."""


class AllocTimedOutError(TimedOutError, NoMemoryError):
    """An allocation has waited in vain."""


STALE, CLOSED, LEAK, NOT_EXIST, EMPTY, TIMED_OUT, FORKED = 5, 6, 7, 11, 12, 14, 15

BY_RESULT: dict[int, type[Error]] = {
    1: Error,
    2: NoMemoryError,
    3: TooLargeError,
    4: InvalidError,
    STALE: StaleError,
    CLOSED: ClosedError,
    LEAK: LeakError,
    8: CorruptError,
    9: UnavailableError,
    10: UnsupportedError,
    NOT_EXIST: NotExistError,
    EMPTY: EmptyError,
    13: FullError,
    TIMED_OUT: TimedOutError,
    FORKED: ForkedError,
}
