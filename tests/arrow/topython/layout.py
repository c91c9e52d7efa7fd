"""The Python side of layout.go: where a batch lies, and how to map it."""

from __future__ import annotations

import json
import mmap
import sys
from typing import TypedDict


class Location(TypedDict):
    Path: str
    Offset: int
    Size: int


class Column(TypedDict):
    Name: str
    Type: str
    Length: int
    Offset: int
    Buffers: list[Location | None]


def receive() -> list[Column]:
    columns: list[Column] = json.loads(sys.stdin.readline())
    return columns


def view(location: Location) -> memoryview:
    """Map a buffer read-only. The mapping lasts as long as anything refers to it."""
    skip = location["Offset"] % mmap.ALLOCATIONGRANULARITY
    with open(location["Path"], "rb") as file:
        pages = mmap.mmap(file.fileno(), skip + location["Size"],
                          offset=location["Offset"] - skip, access=mmap.ACCESS_READ)
    return memoryview(pages)[skip:]
