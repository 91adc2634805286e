"""One feature against one threshold, scaled and thinned for drawing."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulesift_agent.sinks.report.axis import TimeAxis
from rulesift_rules.anomaly import Condition

COLUMNS = 500

Values = NDArray[np.floating]


class Curve(NamedTuple):
    """Heights are percentages from the top."""

    condition: Condition
    strokes: list[list[tuple[float, float]]]  # broken where the value is missing
    threshold: float
    low: float
    high: float
    logarithmic: bool


def curve(condition: Condition, times: Values, values: Values, axis: TimeAxis, window: float) -> Curve:
    shown = (times >= axis.start - window) & (times < axis.end) & np.isfinite(values)
    times, values = times[shown] + window / 2, values[shown].astype(float)
    low = float(values.min(initial=min(0, condition.value)))
    high = float(values.max(initial=condition.value))
    # A threshold far below the peaks would lie on the floor of a linear scale.
    logarithmic = 0 < 12 * abs(condition.value) < high - low
    heights = np.append(values, [condition.value, low, high])
    if logarithmic:
        heights = np.arcsinh(heights / max(abs(condition.value), 1e-12 * (high - low)))
    heights = (94 - 88 * (heights - heights[-2]) / (heights[-1] - heights[-2] or 1)).round(1)
    gap = max(1.5 * window, (axis.end - axis.start) / COLUMNS)
    strokes = _strokes(times, heights[:-3], axis, gap)
    return Curve(condition, strokes, float(heights[-3]), low, high, logarithmic)


def _strokes(times: Values, heights: Values, axis: TimeAxis, gap: float) -> list[list[tuple[float, float]]]:
    """Points in one column of the plot are cut to the highest and the lowest, so no spike is lost."""
    if not len(times):
        return []
    columns = (times - axis.start) * COLUMNS // (axis.end - axis.start or 1)
    firsts = np.flatnonzero(np.diff(columns, prepend=-np.inf))
    breaks = np.diff(times, prepend=-np.inf)[firsts] > gap
    tops, bottoms = np.minimum.reduceat(heights, firsts), np.maximum.reduceat(heights, firsts)
    strokes: list[list[tuple[float, float]]] = []
    for time, broken, top, bottom in zip(times[firsts].tolist(), breaks, tops, bottoms, strict=True):
        if broken:
            strokes.append([])
        strokes[-1] += [(axis.place(time), height) for height in sorted({float(top), float(bottom)})]
    return strokes
