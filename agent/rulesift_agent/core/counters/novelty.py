"""How unlike its own past a series is, with no labels.

Each quantity adds the logarithm of how many times it exceeds its own range, or its own sharpest jumps.
The sum is then measured against the peaks that it reaches on this series, so a restless one needs more.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulesift_agent.core.counters.levels import RANGE_WINDOWS, Levels
from rulesift_agent.core.counters.memory import Mask, Memory, Plane
from rulesift_agent.core.counters.trailing import STEP_WINDOWS, Peak, Span, Typical
from rulesift_rules.times import HOUR

_MOST = 100  # times its range that one quantity counts for
_UNITS = 1024  # the sum is of whole numbers, so that it is the same in any order

_PERIOD, _PERIODS = 6 * HOUR, 12
_LONGEST_PERIOD = 36  # steps

_SETTLED = Typical("settled", STEP_WINDOWS, blocks=12, share=1, least=2)
_GROWN = Typical("grown", STEP_WINDOWS, blocks=36, share=1, least=12)


class Margin(NamedTuple):
    """A novelty of 1 is a sum of `least`, plus so many times its usual peak."""

    least: int
    times: int
    young: int  # more, while the peak rests on too few windows to trust
    tolerated: int  # times its range, up to which a quantity adds nothing


DEVICE_MARGIN = Margin(1, 1, 0, 1)
PORT_MARGIN = Margin(2, 1, 1, 2)
"""A site has dozens of ports to a device, and a port's counters move together: one burst counts in each."""


def remembered_windows(window: float) -> int:
    """How far back any feature looks."""
    return max(RANGE_WINDOWS, _peak("", window).reach)


def _peak(name: str, window: float) -> Peak:
    return Peak(name, min(max(round(_PERIOD / window / STEP_WINDOWS), 1), _LONGEST_PERIOD), _PERIODS)


def novelty(
    memory: Memory, span: Span, levels: Sequence[Levels], read: Mask, window: float, margin: Margin
) -> dict[str, Plane]:
    # The first step may hold a single reading, which is no range to leave.
    seen = np.where(read, 1, np.nan).astype(np.float32)
    settled = read & ~np.isnan(_SETTLED.push(memory, span, seen))
    least = margin.least + np.float32(margin.young) * np.isnan(_GROWN.push(memory, span, seen))
    scores = {}
    for name, excesses in (
        ("novelty_range", [np.abs(found.deviation) for found in levels]),
        ("novelty_jump", [found.jump for found in levels]),
    ):
        total = np.zeros(read.shape, np.int64)
        for excess in excesses:
            times = np.minimum(np.fmax(excess / margin.tolerated, 1), _MOST)
            total += (np.log(times) * _UNITS).astype(np.int32).sum(axis=1)
        score = np.where(settled, total / _UNITS, np.nan).astype(np.float32)
        peak = _peak(name, window).push(memory, span, score)
        scores[name] = score / (least + margin.times * peak)
    return scores
