"""One quantity against its own past."""

from typing import NamedTuple

import numpy as np

from rulesift_agent.core.counters.memory import Memory, Plane
from rulesift_agent.core.counters.trailing import Span, Trailing, moving_mean, quantile, with_past
from rulesift_rules.features import BLOCK_WINDOWS, MEAN_WINDOWS, USUAL_BLOCKS, USUAL_QUANTILE

_USUAL = Trailing("usual", "mean", BLOCK_WINDOWS, USUAL_BLOCKS, quantile(USUAL_QUANTILE))
_LOW = Trailing("low", "min", 3 * BLOCK_WINDOWS, 12, quantile(0.1))
_HIGH = Trailing("high", "max", 3 * BLOCK_WINDOWS, 12, quantile(0.9))


class Levels(NamedTuple):
    now: Plane
    mean: Plane
    usual: Plane
    deviation: Plane
    jump: Plane


def levels(memory: Memory, name: str, span: Span, now: Plane) -> Levels:
    recent = moving_mean(with_past(memory, name, span, now, MEAN_WINDOWS), MEAN_WINDOWS)
    mean = np.where(np.isnan(now), now, recent[1:])
    usual, low, high = (trailing.push(memory, name, span, now) for trailing in (_USUAL, _LOW, _HIGH))
    width = np.maximum(high - low, 0.05 * np.maximum(np.abs(high), np.abs(now)) + 1e-9)
    return Levels(now, mean, usual, (now - np.clip(now, low, high)) / width, (now - recent[:-1]) / width)
