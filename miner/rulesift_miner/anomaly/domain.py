"""The conditions that a label's genes can express, each with a bitmap of the rows that meet it."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from rulesift_miner.anomaly import kernel
from rulesift_miner.anomaly.shard import Counts, Rows, Rule, Shard, holds
from rulesift_rules.anomaly import Condition, Operator
from rulesift_rules.job import Windows

OPERATORS: tuple[Operator, ...] = ("<", ">", "==")
VALUES = 16
"""The values that a gene can hold: evenly spaced quantiles of its feature during the fault."""
EXAMPLES = 2048

Rules = NDArray[np.int32]
"""A table with a rule in each row, as indexes into `Domain.conditions`, padded with `kernel.ALWAYS`."""
Examples = dict[str, NDArray[np.float32]]
"""Each feature's values during a fault, in order. A best threshold always lies next to such a value."""


def examples_of(windows: Windows, label: int) -> Examples:
    rows = np.flatnonzero(windows.label == label)
    values = np.sort(windows.values[:, _evenly(rows, min(len(rows), EXAMPLES))])
    return {feature: own[np.isfinite(own)] for feature, own in zip(windows.features, values, strict=True)}


def just_past(operator: Operator, values: NDArray[np.float32]) -> NDArray[np.float32]:
    """The tightest thresholds that let these values through."""
    return np.nextafter(values, np.float32(np.inf if operator == "<" else -np.inf))


class Domain:
    def __init__(self, shard: Shard, examples: Examples) -> None:
        self.shard = shard
        self.examples = examples
        self.features = [feature for feature, values in examples.items() if len(values)]
        index: dict[Condition, int] = {}
        alleles = [
            index.setdefault(condition, len(index) + 1)
            for feature in self.features
            for condition in _alleles(feature, _evenly(examples[feature], VALUES))
        ]
        self.conditions = {number: condition for condition, number in index.items()}
        self.alleles = np.array(alleles, np.int32).reshape(-1, len(OPERATORS), VALUES)
        """The condition that each feature, operator and value stand for."""
        self._bitmaps = [self._pack(span) for span in shard.spans]

    def rule(self, indexes: Rules) -> Rule:
        return tuple(self.conditions[index] for index in indexes.tolist() if index != kernel.ALWAYS)

    def counter(self, among: Rows) -> Callable[[Rules], Counts]:
        """A function that counts the rows `among` that each rule matches, on all ranks together."""
        masks = [kernel.pack([among[span]], 1, len(among[span]))[0] for span in self.shard.spans]

        def count(rules: Rules) -> Counts:
            own = [kernel.count(bits, rules, mask) for bits, mask in zip(self._bitmaps, masks, strict=True)]
            return self.shard.world.total(np.stack(own, axis=-1))

        return count

    def _pack(self, span: slice) -> kernel.Bits:
        from itertools import chain

        rows = span.stop - span.start
        flags = (holds(c, self.shard.columns[c.feature][span]) for c in self.conditions.values())
        return kernel.pack(chain([np.ones(rows, bool)], flags), len(self.conditions) + 1, rows)


def _alleles(feature: str, values: NDArray[np.float32]) -> list[Condition]:
    below = [Condition(feature, "<", value) for value in just_past("<", values).tolist()]
    above = [Condition(feature, ">", value) for value in just_past(">", values).tolist()]
    # A measurement never repeats exactly, but a count or a status code does.
    equal = [
        Condition(feature, "==", value) if value.is_integer() and (values == value).sum() > 1 else otherwise
        for value, otherwise in zip(values.tolist(), above[: VALUES // 2] + below[VALUES // 2 :], strict=True)
    ]
    return below + above + equal


def _evenly(items: NDArray, count: int) -> NDArray:
    return items[np.linspace(0, len(items) - 1, count).round().astype(int)]
