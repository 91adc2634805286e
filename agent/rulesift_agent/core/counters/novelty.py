"""How unlike its own past a series is, with no labels."""

from collections.abc import Mapping

import numpy as np

from rulesift_agent.core.counters.levels import Levels
from rulesift_agent.core.counters.memory import Memory, Plane
from rulesift_agent.core.counters.trailing import Span, Trailing, quantile
from rulesift_rules.features import BLOCK_WINDOWS, USUAL_BLOCKS

_PEAK = Trailing("peak", "max", BLOCK_WINDOWS, USUAL_BLOCKS, quantile(0.9, least=3))


def novelty(memory: Memory, span: Span, levels: Mapping[str, Levels]) -> dict[str, Plane]:
    scores = {}
    for name, view in ("novelty_range", "deviation"), ("novelty_jump", "jump"):
        score = np.full((span.length, len(memory.slots)), np.nan, np.float32)
        for quantity in sorted(levels):
            part = np.minimum(np.abs(getattr(levels[quantity], view)), 3)
            score = np.where(np.isnan(score), part, score + np.nan_to_num(part))
        scores[name] = score / (1 + 2 * _PEAK.push(memory, f"={name}", span, score))
    return scores
