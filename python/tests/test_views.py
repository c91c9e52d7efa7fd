"""A view never points at memory that the process does not hold."""

import gc
import os
import sys

import pytest

import mcapool
from support import filled, in_thread, live, missing, module, open_pool


def test_numpy_sees_the_same_memory_and_keeps_it(pool, other):
    numpy = module("numpy")
    buffer = pool.alloc(numpy.int64(48))
    theirs = other.import_handle(buffer.share()).array("float32")
    buffer.array("float32", (3, -1), writable=True)[2, 3] = 7
    assert buffer.array("float32", (2, 2)).shape == (2, 2)
    buffer.free()
    assert theirs[11] == 7 and not theirs.flags.writeable and live(pool) == 1
    del theirs
    assert live(pool) == 0 and pool.alloc(0).array().size == 0


def test_pyarrow_sees_the_same_memory_and_keeps_it(run):
    run(
        """
        import pyarrow
        pool = open_pool()
        buffer = filled(pool)
        arrow = pyarrow.py_buffer(buffer.view())
        buffer.view()[0] = ord("j")
        buffer.free()
        assert arrow.to_pybytes() == b"jello" and live(pool) == 1
        del arrow
        assert live(pool) == 0
        """,
        python=os.environ.get("PYTHON") or missing("pyarrow"),
    )


def test_what_others_may_read_is_read_only_unless_asked(pool):
    shared, stored, refused = filled(pool), filled(pool), filled(pool)
    imported = pool.import_handle(shared.share())
    pool.store.put("a", stored)
    pool.sender("jobs").send(filled(pool))
    for buffer in (shared, stored, imported, pool.store.get("a")[0], pool.receiver("jobs").receive().buffer):
        assert buffer.view().readonly and not buffer.view(writable=True).readonly
    with pytest.raises(ValueError):
        pool.store.put("", refused)
    assert not refused.view().readonly


def test_a_view_stops_what_would_take_its_memory(pool):
    buffer, sender = filled(pool), pool.sender("jobs")
    moving = [buffer.transfer, lambda: buffer.realloc(1 << 20)]
    publishing = [buffer.share, lambda: sender.send(buffer), lambda: pool.store.put("a", buffer)]
    for writable, calls in (True, moving + publishing), (False, moving):
        part = buffer.view(writable=writable)[1:]
        for call in calls:
            with pytest.raises(BufferError):
                call()
        assert part == b"ello"
        del part
    sender.send(buffer)
    for call in (buffer.view, buffer.free, lambda: sender.send(buffer)):
        with pytest.raises(mcapool.StaleError):
            call()


def assert_held(other, view):
    """Has another peer drop all that waits, and overwrite all that is free."""
    for queue in other.list_queues():
        other.purge_queue(queue.name)
    assert live(other) == 1
    for buffer in [other.alloc(len(view)) for _ in range(200)]:
        buffer.view()[:] = bytes(len(view))
    assert view == b"hello"


ENDINGS = {
    "drop": lambda pool, receiver, message: None,
    "free": lambda pool, receiver, message: message.buffer.free(),
    "ack": lambda pool, receiver, message: message.ack(),
    "nack": lambda pool, receiver, message: message.nack(),
    "free, ack": lambda pool, receiver, message: (message.buffer.free(), message.ack()),
    "send": lambda pool, receiver, message: pool.sender("next").send(message.buffer),
    "send, ack": lambda pool, receiver, message: (pool.sender("next").send(message.buffer), message.ack()),
    "failing with": lambda pool, receiver, message: message.__exit__(ValueError),
    "close the receiver": lambda pool, receiver, message: receiver.close(),
    "close the pool": lambda pool, receiver, message: pool.close(),
    "delete the queue": lambda pool, receiver, message: pool.delete_queue("jobs"),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_view_of_a_message_keeps_its_memory(other, ending):
    pool = open_pool()
    receiver = pool.receiver("jobs")
    other.sender("jobs").send(filled(other))
    message, peers = receiver.receive(), other.stats().peers
    view = message.buffer.view()
    ENDINGS[ending](pool, receiver, message)
    del pool, receiver, message
    assert_held(other, view)
    del view
    other.list_queues() and other.purge_queue("jobs")
    assert (live(other), other.stats().peers) == (0, peers - 1)


@pytest.mark.parametrize("ending", ["free", "send", "close"])
def test_a_view_of_a_new_buffer_keeps_its_memory(pool, other, ending):
    buffer = filled(pool)
    view = buffer.view(writable=False)
    {"free": buffer.free, "send": lambda: pool.sender("jobs").send(buffer), "close": pool.close}[ending]()
    assert_held(other, view)
    view.release()
    assert live(other) == 0


def test_an_ack_waits_for_the_views_when_no_share_record_is_left():
    with open_pool(size="1MiB") as pool:
        receiver, shared = pool.receiver("jobs"), []
        pool.sender("jobs").send(filled(pool))
        message = receiver.receive()
        with pytest.raises(MemoryError):
            while True:
                shared.append(pool.alloc(1))
                shared[-1].share()
        view = message.buffer.view()
        message.ack()
        assert pool.list_queues()[0].unacknowledged == 1
        shared.clear()
        assert_held(pool, view)
        del view
        assert (live(pool), pool.list_queues()[0].unacknowledged, pool.list_queues()[0].waiting) == (0, 0, 0)


class Cycle:
    def __init__(self, at_the_end):
        self.cycle, self.at_the_end = self, at_the_end

    def __del__(self):
        self.at_the_end(self)


def test_a_view_that_a_destructor_saves_from_a_cycle_is_still_held(other):
    saved, pool = [], open_pool()
    view = filled(pool).view()
    cycle = Cycle(lambda cycle: saved.append(cycle.view))
    cycle.view, cycle.pool = view, pool
    del cycle, view, pool
    gc.collect()
    assert_held(other, saved[0])
    saved.clear()
    gc.collect()
    assert live(other) == 0


def test_a_buffer_in_a_collected_cycle_gives_no_new_view(pool):
    def look(cycle):
        with pytest.raises(mcapool.StaleError):
            cycle.buffer.view()

    cycle = Cycle(look)
    gc.collect()
    cycle.buffer = filled(pool)
    del cycle
    gc.collect()
    assert live(pool) == 0


def test_a_collected_cycle_ends_the_pool(segments):
    pool = open_pool()
    pool.sender("jobs", max_deliveries=1).send(filled(pool))
    message = pool.receiver("jobs").receive()
    cycle = [pool, message, message.buffer.view(), filled(pool), filled(pool).view()]
    cycle.append(cycle)
    del pool, message, cycle
    gc.collect()
    assert not list(segments.iterdir())


@pytest.mark.parametrize("ending", ["free", "ack", "send", "close"])
def test_a_view_that_races_with_the_end_is_held_or_refused(other, ending):
    def look(buffer):
        try:
            while True:
                view = buffer.view()
                assert live(other) == 1 and view == b"hello"
                del view
        except (mcapool.StaleError, mcapool.ClosedError):
            pass

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        for _ in range(15):
            with open_pool() as pool, pool.sender("jobs") as sender:
                sender.send(filled(pool))
                message = pool.receiver("jobs").receive()
                results = [in_thread(lambda buffer=message.buffer: look(buffer)) for _ in range(2)]
                if ending == "send":
                    sender.send(message.buffer)
                else:
                    {"free": message.buffer.free, "ack": message.ack, "close": pool.close}[ending]()
                for result in results:
                    result()
            other.purge_queue("jobs")
            assert live(other) == 0
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize(
    "source",
    [
        "view = filled(open_pool()).view()",
        "with open_pool() as pool: view = filled(pool).view()",
        "def keep(view): time.sleep(99)\nin_thread(lambda view=filled(open_pool()).view(): keep(view))",
        "pool = open_pool(); in_thread(pool.receiver('jobs').receive)",
        "import atexit; pool = open_pool(); atexit.register(lambda: filled(pool))",
    ],
)
def test_the_segment_is_removed_at_exit(run, segments, source):
    run(source)
    assert not list(segments.iterdir())


def test_a_global_array_is_readable_in_a_destructor_at_exit(run, segments):
    module("numpy")
    source = """
        class Last:
            def __del__(self, write=os.write):
                write(1, self.array.data)
        last = Last()
        last.array = filled(open_pool()).array()
        """
    assert run(source) == "hello"
    assert not list(segments.iterdir())
