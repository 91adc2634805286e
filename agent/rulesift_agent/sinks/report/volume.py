"""Alarms kept and suppressed over time, as stacked bars."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from rulesift_agent.core.tally import Tally, wider
from rulesift_agent.sinks.report.axis import TimeAxis

MIN_BARS, MAX_BARS = 30, 150


class Bar(NamedTuple):
    start: float
    kept: int
    suppressed: int


class Volume(NamedTuple):
    axis: TimeAxis
    bars: list[Bar]
    bar_width: int  # seconds
    top: int  # alarms at the top of the chart
    strays: int  # alarms dated too far from the rest to be drawn


def volume(tally: Tally) -> Volume | None:
    if not tally.total:
        return None
    times = _usual_times(tally)
    width = tally.bin_width
    while times[-1] // width - times[0] // width >= MAX_BARS:
        width = wider(width)
    counts: Counter[tuple[int, bool]] = Counter()
    for (index, kept), count in tally.by_time.items():
        if times[0] <= (time := index * tally.bin_width) <= times[-1]:
            counts[time // width * width, kept] += count
    bars = [Bar(start, counts[start, True], counts[start, False]) for start in sorted({t for t, _ in counts})]
    top = _round_up(max(bar.kept + bar.suppressed for bar in bars))
    axis = TimeAxis(bars[0].start, max(bars[-1].start + width, bars[0].start + MIN_BARS * width))
    return Volume(axis, bars, width, top, tally.total - counts.total())


def _usual_times(tally: Tally) -> list[int]:
    """When there were alarms, less the strays: one sensor whose clock says 1970 would flatten the chart."""
    times = np.unique([index for index, _ in tally.by_time]) * tally.bin_width
    early, late = np.quantile(times, [0.05, 0.95], method="nearest")
    reach = 20 * (late - early + tally.bin_width)
    return [int(time) for time in times if early - reach <= time <= late + reach]


def _round_up(count: int) -> int:
    """The next round number whose half is whole."""
    unit: int = 10 ** int(math.log10(count))
    tops = (int(step * unit) for step in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10))
    return next(top for top in tops if top >= count and top % 2 == 0)
