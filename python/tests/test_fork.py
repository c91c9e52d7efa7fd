import contextlib
import ctypes
import gc
import http.client
import importlib.util
import mmap
import multiprocessing
import random
import socket
import sys
import threading
import time

import pytest

import mcapool
from support import PATIENCE, filled, fork, in_fork, in_thread, live, open_pool, program, until, wait_for_child


def send_hello(header=b""):
    with open_pool() as pool:
        pool.sender("up").send(filled(pool), header)


def take_hello(receiver):
    with receiver.receive(PATIENCE) as message:
        assert message.buffer.view() == b"hello"
        return message.header


@pytest.mark.parametrize("reopened", [False, True])
def test_what_a_child_inherits_raises_and_stays_the_parents(pool, reopened):
    sender, receiver, buffer = pool.sender("jobs"), pool.receiver("jobs"), filled(pool)
    sender.send(filled(pool))
    message = receiver.receive()

    def child():
        own = open_pool() if reopened else None
        for call in (
            *(buffer.view, buffer.free, buffer.share, buffer.transfer, message.ack, message.nack, message.buffer.view),
            *(receiver.receive, receiver.fileno, receiver.senders, receiver.__next__, pool.stats, pool.store.list),
            *(lambda: pool.alloc(1), lambda: sender.send(None), lambda: sender.send(buffer), lambda: sender.alloc(1)),
        ):
            with pytest.raises(mcapool.ForkedError, match="open the pool again"):
                call()
        with pool, sender, receiver, buffer, message:
            del own

    in_fork(child)
    [queue] = pool.list_queues()
    assert (live(pool), queue.unacknowledged, queue.senders, queue.receivers) == (2, 1, 1, 1)
    assert buffer.view() == message.buffer.view() == b"hello"
    message.ack()


def test_a_child_that_exits_normally_ends_nothing_of_its_parents(run, segments):
    run("""
        pool = open_pool()
        pool.sender("jobs").send(filled(pool))
        message, view = pool.receiver("jobs").receive(), filled(pool).view()
        if (pid := os.fork()) == 0:
            own = filled(open_pool()).view()
            sys.exit()
        wait_for_child(pid)
        assert (live(pool), pool.stats().peers, pool.list_queues()[0].unacknowledged) == (2, 1, 1)
        message.ack()
        """)
    assert not list(segments.iterdir())


def test_a_child_has_private_copies_of_views(pool):
    written, read = filled(pool).view(), filled(pool, b"x" * 10_000).view(writable=False)[9_000:]

    def grandchild():
        assert written == b"jello" and read == b"x" * 1000

    def child():
        written[0] = ord("j")
        send_hello()
        in_fork(grandchild)

    in_fork(child)
    assert written == b"hello"


def test_a_child_has_copies_of_views_of_pages_that_no_fork_inherits(monkeypatch):
    """Reserved huge pages are such."""
    monkeypatch.setenv("MPOOL_COMPONENTS", "anon")
    with mcapool.open_config() as pool:
        contents = [bytes([number]) * 3000 for number in range(1, 4)]  # which share pages
        views = [filled(pool, content).view() for content in contents]
        for view in views:
            before = (address := ctypes.addressof(view.obj)) % mmap.PAGESIZE
            pages = ctypes.c_void_p(address - before), ctypes.c_size_t(before + len(view))
            assert ctypes.CDLL(None).madvise(*pages, mmap.MADV_DONTFORK) == 0

        def child():
            assert views == contents

        in_fork(child)


@pytest.mark.parametrize("reopened", [False, True])
def test_a_child_does_not_keep_a_killed_parent_alive(pool, start, reopened):
    pool.sender("jobs").send(filled(pool))
    parent = start(f"""
        pool = open_pool()
        message, view = pool.receiver("jobs").receive(), filled(pool).view()
        if os.fork() == 0:
            own = {reopened} and open_pool()
            print(flush=True)
            input()
            print(bytes(view), flush=True)
        time.sleep(99)
        """)
    parent.stdout.readline()
    parent.kill()
    assert take_hello(pool.receiver("jobs")) == b""
    until(lambda: live(pool) == 0)
    print(file=parent.stdin, flush=True)
    assert parent.stdout.readline() == "b'hello'\n"


def test_each_generation_opens_its_own_pool_also_from_a_thread(pool):
    def descend(generation):
        with open_pool() as own:
            view = filled(own).view()
            send_hello(b"%d" % generation)
            if generation < 3:
                in_thread(lambda: in_fork(lambda: descend(generation + 1)))()
            assert view == b"hello"

    receiver = pool.receiver("up")
    descend(0)
    assert sorted(take_hello(receiver) for _ in range(4)) == [b"0", b"1", b"2", b"3"]


def test_multiprocessing_forks_workers(pool):
    receiver, headers = pool.receiver("up"), [b"%d" % number for number in range(6)]
    with multiprocessing.get_context("fork").Pool(2) as workers:
        workers.map_async(send_hello, headers).get(PATIENCE)
    assert sorted(take_hello(receiver) for _ in headers) == headers


def test_gunicorn_forks_workers_from_a_preloaded_application(pool, start, tmp_path):
    (tmp_path / "application.py").write_text("""
from support import *
pool = open_pool()
weights = filled(pool).view()

def serve(environ, respond):
    with open_pool() as own:
        own.sender("up").send(filled(own, weights), b"%d" % os.getpid())
    respond("200 OK", [])
    return [bytes(weights)]
""")
    receiver, address = pool.receiver("up"), f"unix:{tmp_path}/s"
    options = ["--preload", "--workers=2", "--max-requests=1", f"--bind={address}", f"--chdir={tmp_path}"]
    server = start([program("gunicorn"), *options, "application:serve"])
    while "Listening" not in (line := server.stderr.readline()):
        assert line, "gunicorn has ended"
    for _ in range(3):
        client = http.client.HTTPConnection("localhost")
        with socket.socket(socket.AF_UNIX) as client.sock:
            client.sock.settimeout(PATIENCE)
            client.sock.connect(f"{tmp_path}/s")
            client.request("GET", "/")
            assert client.getresponse().read() == b"hello"
    assert len({take_hello(receiver) for _ in range(3)}) == 3


def test_forks_under_load(pool, pytestconfig):
    dice, forking, stop = random.Random(pytestconfig.getoption("seed")), threading.Event(), threading.Event()
    sender, receiver, up = pool.sender("load"), pool.receiver("load"), pool.receiver("up")

    def allocate():
        with filled(pool, b"x" * 70_000) as buffer:
            assert buffer.view()[-1] == ord("x")

    def send():
        sender.send(filled(pool))
        with receiver.receive(PATIENCE) as message:
            view = message.buffer.view()
        assert view == b"hello"

    def reopen():
        with open_pool("another", size="1MiB") as another:
            view = filled(another).view()
        assert view == b"hello"

    def collect():
        cycle = [filled(open_pool()).view()]
        cycle.append(cycle)
        del cycle
        gc.collect()

    def repeat(call):
        while forking.wait() and not stop.is_set():
            call()

    def child():
        gc.collect()
        with open_pool() as own:
            own.sender("up").send(filled(own, mine))
            with pytest.raises(TimeoutError):  # which needs the timers of the child's own runtime
                own.receiver("empty").receive(0.001)

    mine, interval = filled(pool).view(), sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    results = [in_thread(lambda call=call: repeat(call)) for call in (allocate, send, reopen, collect)]
    try:
        for _ in range(0, pytestconfig.getoption("forks"), 10):
            forking.set()
            children = [time.sleep(dice.uniform(0, 0.003)) or fork(child) for _ in range(10)]
            forking.clear()
            with contextlib.ExitStack() as stack:  # it ends every child, even if one has failed
                for pid in children:
                    stack.callback(wait_for_child, pid)
            for _ in children:
                take_hello(up)
    finally:
        stop.set()
        forking.set()
        sys.setswitchinterval(interval)
    for result in results:
        result()
    gc.collect()
    assert (live(pool), pool.stats().peers, pool.stats().recoveries) == (1, 1, 0)


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is too large to require")
def test_a_data_loader_forks_workers_that_fill_tensors_in_the_pool(pool):
    import torch

    class Frames(torch.utils.data.Dataset):
        pool = None

        def __len__(self):
            return 8

        def __getitem__(self, index):
            self.pool = self.pool or open_pool()
            buffer = self.pool.alloc(4096)
            torch.frombuffer(buffer.view(), dtype=torch.float32).fill_(index * int(scale[0]))
            self.pool.sender("up").send(buffer, b"%d" % index)
            return index

    receiver, scale = pool.receiver("up"), torch.frombuffer(filled(pool, b"\2").view(), dtype=torch.uint8)
    loader = torch.utils.data.DataLoader(Frames(), num_workers=2, multiprocessing_context="fork", timeout=PATIENCE)
    for _ in [*loader, *loader]:
        with receiver.receive(0) as message:
            tensor = torch.frombuffer(message.buffer.view(writable=True), dtype=torch.float32)
        assert tensor.eq(2 * int(message.header)).all()
    assert live(pool) == 2
    del tensor
    assert live(pool) == 1
