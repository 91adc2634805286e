"""The bitmap kernel: a rule is the AND of its conditions' bitmaps, and its count is a popcount."""

from collections.abc import Callable, Iterable
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

Bits = NDArray[np.uint64]
"""One bit for each row, padded with zeros to a whole word."""

ALWAYS = 0
"""The index of the bitmap that every row is in. It pads the short rules in a table of rules."""

_BLOCK = 1024
"""Words counted at a time, so that the bitmaps which a population shares stay in the processor's cache."""


def pack(flags: Iterable[NDArray[np.bool_]], bitmaps: int, rows: int) -> Bits:
    """One bitmap for each array of flags, which are taken one at a time to spare memory."""
    bits = np.zeros((bitmaps, -(-rows // 64)), np.uint64)
    for bitmap, row_flags in zip(bits.view(np.uint8), flags, strict=True):
        bitmap[: -(-rows // 8)] = np.packbits(row_flags)
    return bits


@intrinsic  # type: ignore[untyped-decorator]
def _popcount(typing_context: Any, word: Any) -> tuple[Any, Callable[..., Any]]:
    return numba.int64(numba.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


@numba.njit(cache=True)  # type: ignore[untyped-decorator]
def count(bitmaps: Bits, rules: NDArray[np.int32], among: Bits) -> NDArray[np.int64]:
    """How many of the rows in `among` each rule matches. A rule is a row of indexes into `bitmaps`."""
    counts = np.zeros(len(rules), np.int64)
    matched = np.empty(_BLOCK, np.uint64)
    for block in range(0, len(among), _BLOCK):
        # An unsigned index cannot count from the end, which lets the loops compile to vector instructions.
        start, words = np.uint32(block), min(_BLOCK, len(among) - block)
        for rule in range(len(rules)):
            first = rules[rule, 0]
            for word in range(words):
                matched[word] = among[start + word] & bitmaps[first, start + word]
            for place in range(1, rules.shape[1]):
                condition = rules[rule, place]
                if condition != ALWAYS:
                    for word in range(words):
                        matched[word] &= bitmaps[condition, start + word]
            total = 0
            for word in range(words):
                total += _popcount(matched[word])
            counts[rule] += total
    return counts
