import copy
import math
import os
import pickle
import stat
import sys
from pathlib import Path

import pytest

import mcapool
from support import filled, in_thread, live, open_pool, program, until


def test_importing_needs_no_numpy_and_starts_no_thread(run):
    run("import os, sys; assert 'numpy' not in sys.modules and len(os.listdir('/proc/self/task')) == 1")


def test_a_missing_library_names_the_remedy(start, monkeypatch, tmp_path):
    monkeypatch.setenv("MCAPOOL_LIBRARY", str(tmp_path / "none.so"))
    last = start("open_pool()").communicate()[1].splitlines()[-1]
    assert last.startswith("mcapool.UnavailableError") and "MCAPOOL_LIBRARY" in last


def test_keywords_are_the_parameters(segments):
    with mcapool.open("a", size=4 << 20, dir=segments, mode=0o640, persist=True, group=None) as pool:
        assert pool.stats().capacity_bytes == 4 << 20
    assert {stat.S_IMODE(file.stat().st_mode) for file in segments.iterdir()} == {0o640 | stat.S_ISVTX}


def test_open_config_reads_the_file_and_the_present_environment(pool, segments, tmp_path, monkeypatch):
    file = tmp_path / "pools.yaml"
    file.write_text(f"pools:\n  frames:\n    components: sm\n    sm: {{name: test, dir: {segments}}}\n")
    with mcapool.open_config(file, "frames"):
        assert pool.stats().peers == 2
    for name, value in {"COMPONENTS": "sm", "SM_NAME": "test", "SM_DIR": str(segments)}.items():
        monkeypatch.setenv("MPOOL_" + name, value)
    with mcapool.open_config():
        assert pool.stats().peers == 2
    monkeypatch.setenv("MPOOL_COMPONENTS", "anon")
    with mcapool.open_config() as private:
        assert filled(private).view() == b"hello" and pool.stats().peers == 1
        with pytest.raises(NotImplementedError):
            private.sender("jobs")


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("mpool: {sm: {name: frames}}", ""),
        ("pools: {frames: {components: sm}}", ""),
        ("pools: {frames: {components: sm}}", "video"),
        ("pool: {frames: {components: sm}}", "frames"),
    ],
)
def test_open_config_opens_a_private_pool_only_if_asked(tmp_path, text, name):
    file = tmp_path / "pools.yaml"
    file.write_text(text)
    with pytest.raises(mcapool.InvalidError, match=r"pools\.yaml.*components"):
        mcapool.open_config(file, name)
    file.write_text("pools: {own: {anon: {size: 1MiB}}}")
    assert mcapool.open_config(file, "own").stats().capacity_bytes == 1 << 20


def test_inherit_joins_the_pool_of_a_parent_in_go(run, monkeypatch):
    monkeypatch.chdir(Path(__file__).parent)
    child = "from support import *; pool = mcapool.inherit(); pool.sender('up').send(filled(pool))"
    go = program(os.environ.get("GO", "go"))
    assert run([go, "run", "./testdata/export", sys.executable, "-c", child], timeout=300) == "hello\n"


def test_alloc_aligns_and_realloc_keeps_the_bytes(pool):
    assert pool.alloc(1, align=1 << 16)._hold.raw.data % (1 << 16) == 0
    buffer = filled(pool)
    buffer.realloc(1 << 20)
    assert len(buffer) == len(buffer.view()) == 1 << 20 and buffer.view()[:5] == b"hello"
    with pytest.raises(mcapool.TooLargeError):
        buffer.realloc(1 << 40)
    assert buffer.view()[:5] == b"hello"
    buffer.realloc(0)
    assert buffer.view() == b"" and live(pool) == 0


def test_a_full_pool_raises_memory_error_or_waits(pool):
    big = pool.alloc(6 << 20)
    with pytest.raises(MemoryError):
        pool.alloc(6 << 20)
    for timeout in (0.01, 0.08):
        with pytest.raises(TimeoutError) as caught:
            pool.alloc(6 << 20, timeout=timeout)
        assert isinstance(caught.value, MemoryError)
    waits = pool.stats().waits
    result = in_thread(lambda: pool.alloc(6 << 20, timeout=None))
    until(lambda: pool.stats().waits >= waits + 2)
    big.free()
    assert len(result()) == 6 << 20


def test_handles_pass_between_peers(pool, other):
    buffer = filled(pool)
    with other.import_handle(buffer.share()) as imported:
        assert imported.view() == b"hello"
    handle = filled(pool, b"moved").transfer()
    assert other.import_handle(handle).view() == b"moved"
    with pytest.raises(mcapool.StaleError):
        other.import_handle(handle)


def test_a_registration_keeps_its_memory_until_it_ends(pool):
    memory = bytearray(8192)
    with pool.register(memory, local_write=True):
        assert pool.stats().pinned_bytes >= 8192
        with pytest.raises(BufferError):
            memory.clear()
    memory.clear()
    pool.register(bytearray(8192))  # and is dropped


def test_close_reports_the_messages_that_nobody_can_come_back_for():
    pool = open_pool(backing="memfd")
    pool.sender("jobs").send(filled(pool))
    with pytest.raises(mcapool.LeakError):
        pool.close()
    pool.close()


def test_all_is_refused_after_close(pool):
    buffer, sender, receiver = filled(pool), pool.sender("jobs"), pool.receiver("jobs")
    sender.send(None)
    message = receiver.receive()
    pool.close()
    for call in (
        *(buffer.view, buffer.free, buffer.share, message.ack, message.nack, receiver.receive, receiver.fileno),
        *(sender.receivers, pool.stats, pool.list_queues, pool.store.list),
        *(lambda: pool.alloc(1), lambda: sender.send(None), lambda: pool.store.get("a"), lambda: pool.topic("a")),
    ):
        with pytest.raises(mcapool.ClosedError):
            call()


def test_nothing_pickles(pool):
    for thing in (pool, pool.alloc(1), pool.store, pool.sender("jobs"), pool.receiver("jobs")):
        for call in (pickle.dumps, copy.copy):
            with pytest.raises(TypeError, match="queue of the pool"):
                call(thing)


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        (lambda pool: pool.alloc(-1), ValueError),
        (lambda pool: pool.alloc(2**64 + 1), ValueError),
        (lambda pool: pool.alloc(1 << 40), mcapool.TooLargeError),
        (lambda pool: pool.alloc(1.5), TypeError),
        (lambda pool: pool.alloc(1, align=3), ValueError),
        (lambda pool: pool.alloc(1, timeout=-1), ValueError),
        (lambda pool: pool.alloc(1, timeout=math.nan), ValueError),
        (lambda pool: pool.alloc(1, timeout="1"), TypeError),
        (lambda pool: pool.import_handle("nonsense"), ValueError),
        (lambda pool: pool.register(b"read-only"), TypeError),
        (lambda pool: pool.sender(""), ValueError),
        (lambda pool: pool.sender("a\0b"), ValueError),
        (lambda pool: pool.sender(None), TypeError),
        (lambda pool: pool.sender("a", depth=-1), ValueError),
        (lambda pool: pool.receiver("a", attach_only=True), KeyError),
        (lambda pool: pool.sender("a").send(b"bytes"), TypeError),
        (lambda pool: pool.sender("a").send(None, "text"), TypeError),
        (lambda pool: pool.sender("a").send(None, 5), TypeError),
        (lambda pool: pool.sender("a").send(pool.alloc(1), bytes(257)), ValueError),
        (lambda pool: pool.sender("a").send(open_pool("another").alloc(1)), ValueError),
        (lambda pool: pool.store.put("a" * 256, None), ValueError),
        (lambda pool: pool.store.get(5), TypeError),
        (lambda pool: pool.store.get_or_load("a", lambda: pool.alloc(1)), TypeError),
        (lambda pool: pool.delete_queue("a"), KeyError),
        (lambda pool: open_pool(""), ValueError),
        (lambda pool: open_pool("b", size="much"), ValueError),
        (lambda pool: open_pool("b", sise=1), ValueError),
        (lambda pool: open_pool("b", create=False), mcapool.Error),
        (lambda pool: mcapool.inherit(), mcapool.Error),
    ],
)
def test_bad_input_raises_and_leaks_nothing(pool, call, kind):
    with pytest.raises(kind):
        call(pool)
    assert live(pool) == 0


def test_resize_gives_every_peer_more_room(pool, other):
    size = pool.stats().capacity_bytes
    with pytest.raises(mcapool.TooLargeError):
        other.alloc(2 * size)
    pool.resize(2 * size)
    assert len(other.alloc(2 * size)) == 2 * size


def test_a_quota_limits_one_peer(other):
    with open_pool(quota="1KiB") as pool:
        sent = pool.alloc(1024)
        with pytest.raises(MemoryError, match='budget "quota"'):
            pool.alloc(1)
        other.alloc(2048)
        pool.sender("q", transient=True).send(sent)
        pool.alloc(1024)


def test_no_remedy_is_one_that_only_go_has():
    with open_pool() as pool, open_pool(quota="1KiB") as limited, limited.alloc(1024):
        for call, remedy in (
            (lambda: pool.alloc(8 << 20), "allocate with a time-out"),
            (lambda: limited.alloc(1), "allocate with a time-out"),
            (lambda: pool.import_handle("mph01"), "send all of its text"),
            (mcapool.inherit, "inherit only once"),
        ):
            with pytest.raises(mcapool.Error, match=remedy):
                call()
