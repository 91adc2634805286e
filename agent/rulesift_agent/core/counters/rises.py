"""How far counters rose between readings, and over how long."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulesift_agent.core.counters.memory import Floats, Mask
from rulesift_agent.core.counters.rows import Trail

WRAP = 2.0**32

_SURGE = 8  # how many times its last rate a counter is believed to have run, to explain a fall as a wrap
_NEAR_TOP = WRAP / 256  # a reset seldom happens to come this close to a wrap
_ABSURD = 2.0**56  # in one step; a week of traffic at a terabit a second

_MAX_REFRESH = 65  # seconds for which a device may cache its counters
_BUSY = 50  # a smaller rise after a pause is a rare event, not a cache being refreshed


class Counters(NamedTuple):
    """One value for each row of a trail."""

    whole: NDArray[np.uint64]
    rest: Floats
    wraps: Mask
    oldest: Floats  # the earliest time of a reading that this one may be compared with


class Rise(NamedTuple):
    known: Mask  # the counter was read
    amount: Floats  # NaN where there is no rate
    seconds: Floats
    expected: Floats  # the amount, had the previous rate held
    fell: Mask
    reset: Mask  # fell, and not by wrapping
    cached: Mask  # the rise spans readings that the device answered from a cache


def rise(trail: Trail, counters: Counters, window: float) -> Rise:
    whole, rest, wraps, oldest = counters
    known = ~np.isnan(rest)
    previous, previous_rest, then = trail.before(known, whole=whole, rest=rest, time=trail.time)
    seconds = trail.time - then
    amount = (whole - previous).view(np.int64) + (rest - previous_rest)
    amount[~((then >= oldest) & (seconds > 0))] = np.nan
    fell = (amount < 0) | ((whole < previous) & (amount >= 0))
    wrapped = fell & wraps & (previous < WRAP)
    amount[wrapped] += WRAP

    (rate,) = trail.before(known, rate=(amount / seconds).astype(np.float32))
    expected = rate * seconds
    believable = np.where(expected >= 0, _SURGE * np.maximum(expected, whole), WRAP / 2)
    reset = fell & ~(wrapped & (amount <= np.maximum(believable, _NEAR_TOP)))
    # A counter that reads 0 once and then resumes where it was has not counted its whole life again.
    (lost,) = trail.before(known, lost=np.where(reset & (whole == 0), previous, np.nan).astype(np.float32))
    amount[reset | (amount >= 0.999 * lost) | (amount > _ABSURD)] = np.nan

    stale, cached, since_moved = _cache(trail, known, amount, then, window)
    amount[stale] = np.nan
    return Rise(known, amount, np.where(cached, since_moved, seconds), expected, fell, reset, cached)


def _cache(
    trail: Trail, known: Mask, amount: Floats, then: Floats, window: float
) -> tuple[Mask, Mask, Floats]:
    """The readings that repeat a cached value, those that refresh it, and the time since it last moved.

    A busy counter that pauses and jumps twice running is cached. A pause that outlasts the last is real.
    """
    (moved_at,) = trail.before(known & (amount != 0), moved_at=trail.time)
    still = trail.time - moved_at
    jumped = (amount >= _BUSY) & (moved_at < then) & (still <= _MAX_REFRESH + window)
    jumped_at, refresh = trail.before(jumped, jumped_at=trail.time, refresh=still.astype(np.float32))
    again = jumped & (moved_at - jumped_at < 4.5 * window)
    (was_again,) = trail.before(jumped, again=again)
    caching = again | (was_again & (moved_at - jumped_at < 9.5 * window))
    return caching & (amount == 0) & (still < refresh + window / 2), caching & jumped, still
