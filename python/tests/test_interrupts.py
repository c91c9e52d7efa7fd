import signal
import sys
import time

import pytest

import mcapool
from support import PATIENCE, filled, live, open_pool

WAITS = [
    "pool.receiver('empty').receive()",
    "list(pool.receiver('empty'))",
    "import asyncio; asyncio.run(pool.receiver('empty').receive_async())",
    "full.send(buffer)",
    "full.alloc(1)",
    "pool.alloc(6 << 20, timeout=None)",
    "pool.store.get_or_load('model', None)",
]


def test_each_wait_lets_threads_run_and_answers_sigint(pool, start):
    def interrupt_each():
        for wait in WAITS:
            assert child.stdout.readline() == "a thread ran\n", wait
            child.send_signal(signal.SIGINT)
            assert child.stdout.readline() == "hello\n", wait
        return None, b""

    child = start(f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.alarm({PATIENCE})
        pool = open_pool()
        big, buffer, full = pool.alloc(6 << 20), filled(pool), pool.sender("full", depth=1)
        full.send(None)
        for wait in {WAITS}:
            try:
                threading.Timer(0.08, os.write, (1, b"a thread ran\\n")).start()
                exec(wait)
            except KeyboardInterrupt:
                os.write(1, bytes(buffer.view()) + b"\\n")
        """)
    pool.store.get_or_load("model", interrupt_each)
    assert child.communicate() == ("", "")


def test_a_wait_releases_the_gil(pool, run):
    # Without a switch, the main thread runs again only if the other gives the GIL up.
    run("""
        sys.setswitchinterval(1000)
        pool = open_pool()
        result = in_thread(pool.receiver("jobs").receive)
        time.sleep(0.07)
        pool.sender("jobs").send(None)
        result().ack()
        """)


def work(pool, sender, receiver):
    pool.alloc(1)
    sender.send(filled(pool), b"plain")
    with receiver.receive(0) as message:
        view = message.buffer.view()
        sender.send(message.buffer, b"forwarded")
    receiver.receive(0).nack()
    receiver.receive(0).ack()
    assert view == b"hello"
    pool.store.get_or_load("model", lambda: (filled(pool), b""), timeout=0)
    pool.store.list()
    pool.receiver("another")


def test_an_interrupt_at_each_call_and_return_leaks_nothing(pool):
    """Python runs signal handlers when a function starts, and when a call has returned."""
    sender, receiver = pool.sender("jobs"), pool.receiver("jobs")

    def profile(frame, event, argument):
        nonlocal left
        if event != "c_call" and frame.f_code.co_flags & 0x20 == 0:  # an exception in a dropped generator is ignored
            left -= 1
            if left == 0:
                raise KeyboardInterrupt

    point = left = 0
    while left <= 0:
        left = point = point + 1
        try:
            sys.setprofile(profile)
            work(pool, sender, receiver)
            sys.setprofile(None)
        except KeyboardInterrupt:
            pass
        else:
            assert left > 0, "the interrupt was ignored"
        assert all(queue.unacknowledged == 0 for queue in pool.list_queues()), point
        pool.purge_queue("jobs")
        pool.store.get_or_load("model", lambda: (None, b""), timeout=0)
        pool.store.delete("model")
        assert live(pool) == 0 and pool.stats().peers == 1, point
    assert point > 200


def test_real_signals_are_never_ignored_and_lose_no_message(pool, pytestconfig, run):
    for number in range(20):
        pool.sender("jobs").send(filled(pool), b"%d" % number)
    run(f"""
        import random
        dice, pool = random.Random({pytestconfig.getoption("seed")}), open_pool()
        sender, receiver = pool.sender("jobs"), pool.receiver("jobs")
        signal.signal(signal.SIGALRM, signal.default_int_handler)

        def work():
            signal.setitimer(signal.ITIMER_REAL, dice.uniform(1e-5, 3e-4))
            while True:
                filled(pool)
                receiver.receive().buffer.view()

        for _ in range(1500):
            try:
                work()
            except KeyboardInterrupt:
                pass
        assert (live(pool), pool.list_queues()[0].waiting) == (20, 20)
        """)


def test_an_interrupted_wait_for_room_keeps_no_buffer(pool):
    big = pool.alloc(6 << 20)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as traceback_is_kept:
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            pool.alloc(6 << 20, timeout=None)
    finally:
        signal.signal(signal.SIGALRM, previous)
    big.free()
    time.sleep(0.02)
    assert len(pool.alloc(6 << 20, timeout=PATIENCE)) == 6 << 20
    del traceback_is_kept


def test_a_handler_that_closes_the_pool_leaves_no_view_without_a_hold(other):
    def profile(frame, event, argument):
        nonlocal left
        if event != "c_call":
            left -= 1
            if left == 0:
                pool.close()

    point = left = 0
    while left <= 0:
        left = point = point + 1
        pool, view = open_pool(), None
        other.sender("jobs").send(filled(other))
        message = pool.receiver("jobs").receive()
        sys.setprofile(profile)
        try:
            view = message.buffer.view()
            message.ack()
        except (mcapool.StaleError, mcapool.ClosedError):
            pass
        finally:
            sys.setprofile(None)
        other.purge_queue("jobs")
        assert live(other) == (view is not None), point
    assert point > 20
