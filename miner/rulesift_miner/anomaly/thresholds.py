"""Exact thresholds. The genes hold a few quantiles; here each threshold meets the rows themselves."""

import math

import numpy as np
from numpy.typing import NDArray

from rulesift_miner.anomaly.shard import Counts, Rows, Shard, holds
from rulesift_rules.anomaly import Condition


def sweep(shard: Shard, condition: Condition, thresholds: NDArray[np.float32], among: Rows) -> Counts:
    """What a `<` or `>` condition would match at each threshold, on all ranks together."""
    counts = []
    for span in shard.spans:
        values = np.sort(shard.columns[condition.feature][span].compress(among[span]))
        if condition.operator == "<":
            counts.append(values.searchsorted(thresholds))
        else:
            known = values.searchsorted(np.float32(np.nan))
            counts.append(known - values.searchsorted(thresholds, side="right"))
    return shard.world.total(np.stack(counts, axis=-1))


def gap(shard: Shard, label: int, condition: Condition, among: Rows) -> tuple[float, float]:
    """The last faulty value that a condition lets through, and the first other value that it stops."""
    sign = 1 if condition.operator == "<" else -1
    column, span = shard.columns[condition.feature], shard.spans[label]
    passes = holds(condition, column)
    stopped = among & ~passes
    stopped[span] = False
    inside = (sign * column[span].compress((among & passes)[span])).max(initial=-np.inf)
    outside = np.fmin.reduce(sign * column.compress(stopped), initial=np.inf)
    insides, outsides = zip(*shard.world.gather((float(inside), float(outside))), strict=True)
    return sign * max(insides), sign * min(outsides)


def centred(shard: Shard, label: int, condition: Condition, among: Rows) -> Condition:
    """The condition with a round threshold in the middle of its gap."""
    if condition.operator == "==":
        return condition
    inside, outside = gap(shard, label, condition, among)
    if not math.isfinite(inside):
        return condition
    if not math.isfinite(outside):
        outside = inside + math.copysign(max(abs(inside), 1), outside)
    return condition._replace(value=roundest(inside, outside))


def roundest(inside: float, outside: float) -> float:
    """The number with the fewest digits near the middle of a gap, that still parts its two ends."""
    low, high = sorted((inside, outside))

    def at(share: float) -> float:
        return low * (high / low) ** share if low > 0 else low + (high - low) * share

    start, middle, stop = at(0.3), at(0.5), at(0.7)
    for value in (0.0, *(float(f"{middle:.{digits}g}") for digits in range(1, 10))):
        if start <= value <= stop and low < float(np.float32(value)) < high:
            return value
    return outside
