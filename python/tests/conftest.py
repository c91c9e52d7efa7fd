import gc
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from support import PATIENCE, open_pool

TESTS = Path(__file__).parent


def pytest_addoption(parser):
    parser.addoption("--forks", type=int, default=20, help="how often to fork under load")
    parser.addoption("--seed", type=int, default=1)


def pytest_collection_finish():
    gc.freeze()  # the tests collect often


@pytest.fixture(autouse=True)
def segments(tmp_path, monkeypatch):
    """The directory of the test's pools."""
    directory = tmp_path / "segments"
    directory.mkdir()
    for name in [name for name in os.environ if name.startswith("MPOOL")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SEGMENTS", str(directory))
    monkeypatch.setenv("PYTHONWARNINGS", "ignore:This process:DeprecationWarning")  # of fork with threads
    monkeypatch.setenv("PYTHONPATH", f"{TESTS.parent}:{TESTS}")
    return directory


@pytest.fixture
def pool():
    with open_pool() as pool:
        yield pool


@pytest.fixture
def other(pool):
    """A second peer of the same pool."""
    with open_pool() as other:
        yield other


@pytest.fixture
def start():
    """Starts a command, or Python on a source. All that it starts in turn ends with the test."""
    processes = []

    def start(command, python=sys.executable):
        if isinstance(command, str):
            command = [python, "-c", "import mcapool\nfrom support import *\n" + textwrap.dedent(command)]
        pipe = subprocess.PIPE
        processes.append(
            subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, start_new_session=True)
        )
        return processes[-1]

    yield start
    for process in processes:
        with process:
            try:
                os.killpg(process.pid, signal.SIGKILL)
            except ProcessLookupError:
                pass


@pytest.fixture
def run(start):
    """Returns the output of a command that succeeds without a complaint."""

    def run(command, timeout=PATIENCE, **options):
        process = start(command, **options)
        out, err = process.communicate(timeout=timeout)
        assert (process.returncode, err) == (0, "")
        return out

    return run
