"""What the tests share, also with the processes that they start."""

import importlib.util
import os
import shutil
import signal
import sys
import threading
import time
import traceback
from concurrent.futures import Future

import mcapool

PATIENCE = 30  # seconds, after which a wait is a hang


def missing(what):
    import pytest

    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{what} is not installed")


def module(name):
    return importlib.import_module(name) if importlib.util.find_spec(name) else missing(name)


def program(name):
    return shutil.which(name) or missing(name)


def open_pool(name="test", size="8MiB", **parameters):
    return mcapool.open(name, size=size, dir=os.environ["SEGMENTS"], **parameters)


def filled(pool, data=b"hello"):
    buffer = pool.alloc(len(data))
    buffer.view()[:] = data
    return buffer


def live(pool):
    return pool.stats().live_buffers


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.002)


def in_thread(call):
    """Returns a function that waits for the call's result."""
    future = Future()

    def run():
        try:
            future.set_result(call())
        except Exception as error:  # noqa: BLE001
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return lambda: future.result(PATIENCE)


def fork(call):
    """Starts the call in a forked child, which succeeds if it returns."""
    pid = os.fork()
    if pid == 0:
        status = 1
        try:
            call()
            status = 0
        except BaseException:  # noqa: BLE001
            traceback.print_exc()
            sys.stderr.flush()
        finally:
            os._exit(status)
    return pid


def in_fork(call):
    wait_for_child(fork(call))


def wait_for_child(pid):
    try:
        until(lambda: os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT))
    finally:
        os.kill(pid, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status == 0, f"the child ended with {status}"
