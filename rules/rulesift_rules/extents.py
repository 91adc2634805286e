"""Sets of field values, held as ranges so that a /8 costs no more than one address."""

from bisect import bisect_right
from collections.abc import Iterable
from operator import itemgetter
from typing import Any

Key = Any
"""Where a value sorts among those of its field: a number, or text."""

Extent = tuple[tuple[Key, Key], ...]
"""Half-open ranges in order, no two of which touch."""


def point(key: Key) -> Extent:
    return ((key, key + ("\0" if isinstance(key, str) else 1)),)


def union(extents: Iterable[Extent]) -> Extent:
    merged: list[tuple[Key, Key]] = []
    for start, end in sorted(span for extent in extents for span in extent):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return tuple(merged)


def complement(extent: Extent, start: int, end: int) -> Extent:
    edges = [start, *(edge for span in extent for edge in span), end]
    return tuple((low, high) for low, high in zip(edges[::2], edges[1::2], strict=True) if low < high)


def meets(a: Extent, b: Extent) -> bool:
    return any(start < high and low < end for start, end in a for low, high in b)


def covers(outer: Extent, inner: Extent) -> bool:
    for low, high in inner:
        nearest = bisect_right(outer, low, key=itemgetter(0)) - 1
        if nearest < 0 or high > outer[nearest][1]:
            return False
    return True


def size(extent: Extent) -> int:
    return sum(1 if isinstance(start, str) else end - start for start, end in extent)
