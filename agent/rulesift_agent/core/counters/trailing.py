"""Statistics of the recent past, for many windows and series at once, in bounded memory.

Each depends on the windows alone, not on how they were cut into spans: sums run in window order.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rulesift_agent.core.counters.memory import Memory, Plane


class Span(NamedTuple):
    """Consecutive windows, numbered from the epoch."""

    first: int
    length: int
    skipped: int  # empty windows since the previous span


def with_past(memory: Memory, owner: str, span: Span, values: Plane, depth: int) -> Plane:
    """The values, below those of the `depth` windows before them."""
    past = memory.of(owner, "past", depth)
    gap = np.full((min(span.skipped, depth), values.shape[1]), np.nan, np.float32)
    joined = np.concatenate([past[len(gap) :], gap, values])
    past[:] = joined[-depth:]
    return joined


def moving_mean(values: Plane, windows: int) -> Plane:
    """The mean of the known values in each run of so many windows."""
    known, length = ~np.isnan(values), len(values) - windows + 1
    filled = np.where(known, values, 0)
    total, count = np.zeros((length, values.shape[1])), np.zeros((length, values.shape[1]), np.uint8)
    for lag in range(windows):
        total += filled[lag : lag + length]
        count += known[lag : lag + length]
    return (total / count).astype(np.float32)


def quantile(share: float, least: int = 1) -> Callable[[Plane], Plane]:
    """Of the known values along the last axis, if there are enough. Interpolated as PromQL does."""

    def summarise(values: Plane) -> Plane:
        ordered = np.sort(values, axis=-1)  # NaN goes last
        count = values.shape[-1] - np.count_nonzero(np.isnan(ordered), axis=-1, keepdims=True)
        rank = share * np.maximum(count - 1, 0)
        low, high = (np.take_along_axis(ordered, at(rank).astype(int), -1) for at in (np.floor, np.ceil))
        found = np.where(count >= least, low + (high - low) * (rank % 1), np.nan)
        return found[..., 0].astype(np.float32)

    return summarise


class Trailing(NamedTuple):
    """Folds each epoch-aligned block of windows into one number, and summarises the last finished blocks."""

    name: str
    fold: Literal["mean", "min", "max"]
    windows: int
    blocks: int
    summarise: Callable[[Plane], Plane]  # along the last axis

    def push(self, memory: Memory, owner: str, span: Span, values: Plane) -> Plane:
        """For each window, the summary of the blocks before its own."""
        block = np.arange(span.first, span.first + span.length) // self.windows
        passed = min(block[0] - (span.first - span.skipped - 1) // self.windows, self.blocks + 1)
        block += passed - block[0]  # 0 is the block that the previous span left unfinished
        folded = self._fold(memory, owner, block, values)
        summary = memory.of(owner, self.name)
        if len(folded) == 1:
            return np.broadcast_to(summary.copy(), values.shape)
        finished = memory.of(owner, f"{self.name} blocks", self.blocks)
        past = np.concatenate([finished, folded[:-1]])
        summaries = self.summarise(sliding_window_view(past[passed:], self.blocks, axis=0))
        finished[:], summary[:] = past[-self.blocks :], summaries[-1]
        return summaries[block - passed]

    def _fold(self, memory: Memory, owner: str, block: NDArray[np.int64], values: Plane) -> Plane:
        width = values.shape[1]
        cells = (block[:, None] * width + np.arange(width)).ravel()

        def accumulate(operation: np.ufunc, name: str, items: NDArray[Any], empty: float) -> Plane:
            unfinished = memory.of(owner, f"{self.name} {name}", dtype=items.dtype)
            result = np.full((block[-1] + 1, width), empty, items.dtype)
            result[0] = np.where(np.isnan(unfinished), empty, unfinished)
            operation.at(result.reshape(-1), cells, items.ravel())
            unfinished[:] = result[-1]
            return result

        if self.fold != "mean":
            return accumulate(np.fmin if self.fold == "min" else np.fmax, self.fold, values, np.nan)
        known = ~np.isnan(values)
        total = accumulate(np.add, "total", np.where(known, values, 0).astype(np.float64), 0)
        return (total / accumulate(np.add, "count", known.astype(np.float32), 0)).astype(np.float32)
