"""Read a Go process's record batch with pyarrow, without a copy."""

import sys

import pyarrow as pa

from layout import Column, receive, view


def to_array(column: Column) -> pa.Array:
    buffers = [pa.py_buffer(view(b)) if b else None for b in column["Buffers"]]
    return pa.Array.from_buffers(pa.type_for_alias(column["Type"]), column["Length"],
                                 buffers, offset=column["Offset"])


def main() -> None:
    batch = pa.RecordBatch.from_pydict({c["Name"]: to_array(c) for c in receive()})
    batch.validate(full=True)
    for _ in sys.stdin:
        print(batch.to_pydict(), flush=True)


if __name__ == "__main__":
    main()
