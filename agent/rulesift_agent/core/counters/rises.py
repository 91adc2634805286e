"""How far one counter rose between readings, and over how long."""

from typing import NamedTuple

import numpy as np

from rulesift_agent.core.counters.rows import Floats, Mask, Rows
from rulesift_agent.core.readings import Column

WRAP = 2.0**32

_SURGE = 8  # how many times its last rate a counter is believed to have run, to explain a fall as a wrap
_NEAR_TOP = WRAP / 256  # a reset seldom happens to come this close to a wrap
_ABSURD = 2.0**56  # in one step; years of traffic on the fastest link

_MAX_REFRESH = 65  # seconds for which a device may cache its counters
_BUSY = 50  # a smaller rise after a pause is a rare event, not a cache being refreshed


class Rise(NamedTuple):
    """One value for each row."""

    known: Mask  # the counter was read
    amount: Floats  # NaN where there is no rate
    seconds: Floats
    expected: Floats  # the amount, had the previous rate held
    fell: Mask
    reset: Mask  # fell, and not by wrapping
    cached: Mask  # the rise spans readings that the device answered from a cache


def rise(rows: Rows, owner: str, column: Column, oldest: Floats, window: float) -> Rise:
    """`oldest` is, for each row, the earliest time of a reading that it may be compared with."""
    known, values = column.known, column.values
    previous, then = rows.before(known, owner, value=values, time=rows.time)
    seconds = rows.time - then
    comparable = known & (then >= oldest) & (seconds > 0)
    fell = comparable & (values < previous)
    # Whole counters are subtracted as integers: a float loses the units above 2^53.
    amount = np.where(fell, -(previous - values).astype(float), (values - previous).astype(float))
    amount[~comparable] = np.nan
    if wraps := column.kind == "counter32":
        amount[fell & (previous < WRAP)] += WRAP

    (rate,) = rows.before(known & (seconds != 0), owner, rate=(amount / seconds).astype(np.float32))
    expected = rate * seconds
    reset = fell
    if wraps:
        believable = np.where(np.isnan(expected), WRAP / 2, _SURGE * np.maximum(expected, values))
        reset = fell & ((amount < 0) | (amount > np.maximum(believable, _NEAR_TOP)))
    # A counter that reads 0 once and then resumes where it was has not counted its whole life again.
    (lost,) = rows.before(known, owner, lost=np.where(reset & (values == 0), previous, np.nan).astype("f4"))
    amount[reset | (amount >= lost * np.float32(0.999)) | (amount > _ABSURD)] = np.nan

    stale, cached, since_moved = _cache(rows, owner, known, amount, then, window)
    amount[stale] = np.nan
    return Rise(known, amount, np.where(cached, since_moved, seconds), expected, fell, reset, cached)


def _cache(
    rows: Rows, owner: str, known: Mask, amount: Floats, then: Floats, window: float
) -> tuple[Mask, Mask, Floats]:
    """The readings that repeat a cached value, those that refresh it, and the time since the counter moved.

    A busy counter that pauses and jumps twice in a row is cached. A pause that outlasts the last one is real.
    """
    moved = known & (amount != 0)
    (moved_at,) = rows.before(moved, owner, moved_at=rows.time)
    still = rows.time - moved_at
    jumped = (amount >= _BUSY) & (moved_at < then) & (still <= _MAX_REFRESH + window)
    jumped_at, refresh = rows.before(jumped, owner, jumped_at=rows.time, refresh=still.astype(np.float32))
    again = jumped & (moved_at - jumped_at < 4.5 * window)
    (proven_at,) = rows.before(again, owner, proven_at=rows.time)
    caching = again | (moved_at - proven_at < 10 * window)
    return caching & (amount == 0) & (still < refresh + window / 2), caching & jumped, still
