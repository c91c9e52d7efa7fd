import re
from pathlib import Path

import pytest

from support import module

ROOT = Path(__file__).parents[2]
OUTPUTS = {"first.py": "b'cat.jpg' 0.5\n", "tasks.py": "b'last'\n", "samples.py": "[[1.0, 2.0], [3.0]]\n"}


def test_each_block_of_the_page_is_from_an_example():
    sources = re.findall(r"(.*)\n```python", (ROOT / "docs/python.md").read_text())
    assert sources == [f"<!-- source: python/tests/examples/{name} -->" for name in OUTPUTS]


@pytest.mark.parametrize("name", OUTPUTS)
def test_an_example_runs(run, segments, name):
    module("numpy")
    source = f"""
        import functools, runpy
        mcapool.open = functools.partial(mcapool.open, dir={str(segments)!r})
        runpy.run_path({str(ROOT / "python/tests/examples" / name)!r}, run_name="__main__")
        """
    assert run(source) == OUTPUTS[name]
    assert not list(segments.iterdir())
