import time

import pytest

import mcapool
from support import PATIENCE, filled, in_thread, live, open_pool


def test_names_outlast_their_pool(segments):
    with open_pool() as pool:
        pool.store.put("a/é", filled(pool), b"text")
        pool.store.put(b"a/\0\xff", None)
        pool.store.put("b", None)
    with open_pool() as pool:
        assert pool.store.list("a/") == [mcapool.Entry("a/\0\udcff", 0, b""), mcapool.Entry("a/é", 5, b"text")]
        buffer, header = pool.store.get("a/é")
        for entry in pool.store.list():
            pool.store.delete(entry.name)
        assert (buffer.view(), header) == (b"hello", b"text")
        for call in pool.store.get, pool.store.delete:
            with pytest.raises(KeyError):
                call("b")
    assert not list(segments.iterdir())


def test_a_failed_load_leaves_the_turn_to_the_next(pool, other):
    with pytest.raises(ZeroDivisionError) as traceback_is_kept:
        pool.store.get_or_load("a", lambda: 1 / 0)
    buffer, header = other.store.get_or_load("a", lambda: (filled(other), b"h"), timeout=0)
    assert (buffer.view(), buffer.view().readonly, header, live(pool)) == (b"hello", True, b"h", 1)
    del traceback_is_kept


def test_one_waiter_takes_over_from_a_killed_loader(pool, other, start):
    loader = start("open_pool().store.get_or_load('model', lambda: (print(flush=True), input()))")
    loader.stdout.readline()
    loads = []

    def get(pool, timeout):
        buffer, _ = pool.store.get_or_load("model", lambda: (loads.append(1) or filled(pool), b""), timeout=timeout)
        return bytes(buffer.view())

    results = [in_thread(lambda peer=peer: get(peer, PATIENCE)) for peer in (pool, pool, other)]
    with pytest.raises(TimeoutError):
        get(pool, 0.07)
    assert not loads
    loader.kill()
    assert [result() for result in results] == [b"hello"] * 3 and len(loads) == 1


def test_close_ends_a_threads_wait_for_a_load_while_a_view_keeps_the_pool(pool, other):
    def load():
        result = in_thread(lambda: pool.store.get_or_load("model", None))
        time.sleep(0.12)  # so that it is past its first slice
        pool.close()
        with pytest.raises(mcapool.ClosedError):
            result()
        return None, b""

    view = filled(pool).view()
    other.store.get_or_load("model", load)
    assert view == b"hello"
