"""Holds the package to mcapool.h."""

import ctypes
import pickle
import re
import traceback
from pathlib import Path

import pytest

import mcapool
from mcapool import _c, _errors, _pool
from support import program

HEADER = Path(__file__).parents[2] / "cmd/libmcapool/mcapool.h"
SOURCE = re.sub(r"/\*.*?\*/", "", HEADER.read_text(), flags=re.DOTALL)
FUNCTIONS = dict(re.findall(r"\bmcapool_(\w+)\((.*)\);", SOURCE))
del FUNCTIONS["strerror"]  # an exception has its class instead

STRUCTURES = {
    **dict.fromkeys(["pool", "sender", "receiver", "load", "cursor"], _c.Id),
    "buffer": _c.Buffer,
    "registration": _c.Registration,
    "handle": _c.Handle,
    "header": _c.Header,
    "message": _c.Message,
    "queue_options": _c.QueueOptions,
    "entry": _c.Entry,
    "stats": type(_pool._structure_for(mcapool.Stats)),
    "queue_stats": type(_pool._structure_for(mcapool.QueueStats)),
}
TYPES = {
    "int": ctypes.c_int,
    "size_t": ctypes.c_size_t,
    "int64_t": ctypes.c_int64,
    "uint32_t": ctypes.c_uint32,
    "char*": ctypes.c_char_p,
    **{"mcapool_" + name: structure for name, structure in STRUCTURES.items()},
}


def types_for(name):
    if name in ("void*", "mcapool_stats*", "mcapool_queue_stats*"):
        return [ctypes.c_void_p, ctypes.c_char_p]
    return [TYPES[name] if name in TYPES else ctypes.POINTER(TYPES[name.removesuffix("*")])]


def test_each_function_is_declared_as_in_the_header():
    assert FUNCTIONS.keys() == _c._PARAMETERS.keys()
    for name, parameters in FUNCTIONS.items():
        wanted = [re.sub(r"const|\w+$| ", "", parameter) for parameter in parameters.split(",") if parameter != "void"]
        declared = getattr(_c.lib, name).argtypes or []
        assert len(declared) == len(wanted), name
        for have, want in zip(declared, wanted, strict=True):
            assert have in types_for(want), name


def test_each_function_has_a_caller():
    package = "".join(path.read_text() for path in Path(mcapool.__file__).parent.glob("*.py"))
    assert set(re.findall(r'\blib(?:\.|, ")(\w+)', package)) == FUNCTIONS.keys()


def test_each_structure_has_the_layout_of_the_header(run, tmp_path):
    assert set(re.findall(r"typedef struct mcapool_(\w+)", SOURCE)) == STRUCTURES.keys()
    lines = [f'#include "{HEADER}"']
    for name, structure in STRUCTURES.items():
        facts = [f"sizeof(mcapool_{name}) == {ctypes.sizeof(structure)}"]
        for field, _ in structure._fields_:
            at = getattr(structure, field)
            facts.append(f"offsetof(mcapool_{name}, {field}) == {at.offset}")
            facts.append(f"sizeof(((mcapool_{name} *)0)->{field}) == {at.size}")
        lines += [f'_Static_assert({fact}, "{fact}");' for fact in facts]
    (tmp_path / "layout.c").write_text("\n".join(lines) + "\n")
    run([program("gcc"), "-fsyntax-only", tmp_path / "layout.c"])


def test_each_result_has_the_exception_of_its_name():
    results = {name: int(number) for name, number in re.findall(r"MCAPOOL_ERR_(\w+) = (\d+)", SOURCE)}
    irregular = {"OTHER": ""}
    assert _errors.BY_RESULT == {
        number: getattr(mcapool, irregular.get(name, name.title().replace("_", "")) + "Error")
        for name, number in results.items()
    }
    for name in results.keys() & vars(_errors).keys():
        assert getattr(_errors, name) == results[name]


@pytest.mark.parametrize("kind", [*_errors.BY_RESULT.values(), _errors.AllocTimedOutError])
def test_an_exception_shows_and_pickles_by_its_public_name(kind):
    assert traceback.format_exception_only(kind("why")) == [f"mcapool.{kind.__name__}: why\n"]
    assert type(pickle.loads(pickle.dumps(kind("why")))) is kind
    assert issubclass(kind, mcapool.Error)
