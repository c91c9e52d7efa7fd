"""Read the numeric columns of a Go process's record batch with numpy, without a copy."""

import sys

import numpy as np
import numpy.typing as npt

from layout import Column, receive, view


def to_array(column: Column) -> npt.NDArray[np.generic]:
    _, values = column["Buffers"]  # numpy has no nulls, so the validity bitmap goes unread
    array = np.frombuffer(view(values) if values else b"", dtype=column["Type"])
    return array[column["Offset"]:][:column["Length"]]


def main() -> None:
    arrays = {c["Name"]: to_array(c) for c in receive() if c["Type"].startswith(("int", "uint", "float"))}
    for _ in sys.stdin:
        print({name: array.tolist() for name, array in arrays.items()}, flush=True)


if __name__ == "__main__":
    main()
