"""Each quantity against its own past."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from rulesift_agent.core.counters import mib
from rulesift_agent.core.counters.memory import Bank, Mask, Memory, Plane
from rulesift_agent.core.counters.trailing import Peak, Span, Typical, moving_mean, with_past
from rulesift_rules.features import BLOCK_WINDOWS, MEAN_WINDOWS, USUAL_BLOCKS, USUAL_QUANTILE
from rulesift_rules.variables import STATES

_USUAL = Typical("usual", BLOCK_WINDOWS, USUAL_BLOCKS, USUAL_QUANTILE)
_LOW, _HIGH, _LEAP = (Peak(name, steps=24, periods=6) for name in ("low", "high", "leap"))
RANGE_WINDOWS = _HIGH.reach  # which is further than the usual level looks

_NOISE = 0.02  # of a value: a smaller change means nothing, however steady the past was


class Levels(NamedTuple):
    now: Plane
    mean: Plane
    usual: Plane
    deviation: Plane  # of the mean from the middle of its range; the range ends at -1 and 1
    jump: Plane  # away from the usual level; 1 is as sharp as its jumps get


def levels(
    bank: Bank, span: Span, planes: Mapping[str, Plane], polled: Mask, window: float, ranges: bool
) -> Iterator[tuple[list[str], Levels]]:
    """Some quantities at a time, each level as windows x quantities x series."""
    bank.use(sorted(planes.keys() - STATES), span.end)
    blank = np.full(polled.shape, np.nan, np.float32)
    for memory in bank.memories(polled.size):
        now = np.concatenate([planes.get(name, blank) for name in memory.lanes], axis=1)
        least = np.repeat([mib.least_change(name) / window for name in memory.lanes], bank.width).astype("f4")
        found = _levels(memory, span, now, np.tile(polled, len(memory.lanes)), least if ranges else None)
        shape = span.length, len(memory.lanes), bank.width
        yield memory.lanes, Levels._make(level.reshape(shape) for level in found)


def _levels(memory: Memory, span: Span, now: Plane, polled: Mask, least: Plane | None) -> Levels:
    """`least` is the smallest change that counts, or None if no ranges are wanted."""
    recent = moving_mean(with_past(memory, span, now, MEAN_WINDOWS), MEAN_WINDOWS)
    # A poll that gives no rate, as one answered from a cache, leaves the mean standing. No poll does not.
    before, mean = recent[:-1], np.where(polled, recent[1:], np.nan)
    usual = np.where(polled, _USUAL.push(memory, span, now), np.nan)
    if least is None:
        return Levels(now, mean, usual, *[np.broadcast_to(np.float32("nan"), now.shape)] * 2)
    low, high = -_LOW.push(memory, span, -mean), _HIGH.push(memory, span, mean)
    middle, leap = (low + high) * np.float32(0.5), np.abs(now - before)
    deviation = (mean - middle) / np.maximum(high - middle, np.maximum(_NOISE * np.abs(mean), least))
    jump = leap / np.maximum(_LEAP.push(memory, span, leap), np.maximum(_NOISE * np.abs(now), least))
    jump[np.abs(now - usual) < np.abs(before - usual)] = 0  # a recovery is not news
    return Levels(now, mean, usual, deviation, jump)
