"""The conditions that a label's genes can express, each with a bitmap of the rows that meet it."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rulesift_miner.anomaly import kernel
from rulesift_miner.anomaly.fitness import Floats
from rulesift_miner.anomaly.kernel import ALWAYS, WORD, Rules
from rulesift_miner.anomaly.shard import Rows, Rule, Shard, Values
from rulesift_miner.anomaly.strata import Counts, Weights
from rulesift_miner.world import Alone
from rulesift_rules.anomaly import Condition, Operator
from rulesift_rules.job import Windows
from rulesift_rules.matching import holds

OPERATORS: tuple[Operator, ...] = ("<", ">", "==")
VALUES = 16
"""The values that a gene can hold: evenly spaced quantiles of its feature during the fault."""

_SAMPLE_ROWS = 2048


class Sample(NamedTuple):
    """What a feature looks like, which rank 0 tells the others."""

    faulty: Values  # in order. A best threshold always lies next to one of these.
    typical: float  # the median of the other rows


def samples(windows: Windows, label: int) -> dict[str, Sample]:
    """A sample of each feature that is ever known during this fault."""
    faulty = np.flatnonzero(windows.label == label)
    faulty = faulty[_evenly(len(faulty), min(len(faulty), _SAMPLE_ROWS))]
    others = _evenly(len(windows.label), _SAMPLE_ROWS)
    others = others[windows.label[others] != label]
    found = {}
    for feature, column in zip(windows.features, windows.values, strict=True):
        during, besides = (
            np.sort(values[np.isfinite(values)]) for values in (column[faulty], column[others])
        )
        if len(during):
            found[feature] = Sample(during, float(besides[len(besides) // 2]) if len(besides) else np.nan)
    return found


def comparable(shard: Shard, feature: str, weights: Weights) -> bool:
    """A feature that is known mostly during a fault would name it merely by being there."""
    known, rows = shard.count(~np.isnan(shard.columns[feature])), np.array([one.rows for one in shard.strata])
    faulty, other = weights.faulty > 0, weights.other > 0
    return bool(known[other].sum() >= min(known[faulty].sum(), rows[other].sum() / 2))


def just_past(operator: Operator, values: Values) -> Values:
    """The tightest thresholds that let these values through."""
    return np.nextafter(values, np.float32(np.inf if operator == "<" else -np.inf))


class Domain:
    def __init__(self, shard: Shard, samples: dict[str, Sample]) -> None:
        self.shard = shard
        self.samples = samples
        indexes: dict[Condition, int] = {}
        alleles = [
            indexes.setdefault(condition, ALWAYS + 1 + len(indexes))
            for feature, (faulty, _) in samples.items()
            for condition in _alleles(feature, faulty[_evenly(len(faulty), VALUES)])
        ]
        self.conditions = {index: condition for condition, index in indexes.items()}
        self.alleles: Rules = np.array(alleles, np.int32).reshape(len(samples), len(OPERATORS), VALUES)
        """The index of the condition that each feature, operator and value stand for."""
        self.singles: Rules = np.arange(len(indexes) + 1, dtype=np.int32)[:, None]
        """Every condition, as a rule of its own."""
        self._edges = np.array([0, *(span.stop // WORD for span in shard.spans)])
        self._bitmaps = np.empty((len(self.singles), self._edges[-1]), np.uint64)
        self._bitmaps[ALWAYS] = kernel.pack(shard.real)
        for index, condition in self.conditions.items():
            self._bitmaps[index] = kernel.pack(holds(condition, shard.columns[condition.feature]))

    def alone(self) -> Self:
        """The same domain, counting this rank's rows only."""
        own = copy.copy(self)
        own.shard = replace(self.shard, world=Alone())
        return own

    def rule(self, indexes: Rules) -> Rule:
        return tuple(self.conditions[index] for index in indexes.tolist() if index != ALWAYS)

    def counter(self, among: Rows) -> Callable[[Rules], Counts]:
        """A function that counts which of these rows each rule matches, on all ranks together."""
        mask = kernel.pack(among)
        return lambda rules: self.shard.world.total(kernel.count(self._bitmaps, rules, mask, self._edges))

    def gain(self, weights: Weights, among: Rows) -> Floats:
        """Each feature's information gain: that of its best single condition."""
        counts = self.counter(among)(self.singles)
        information = weights.confusion(counts, counts[ALWAYS]).information
        # Logarithms may differ in the last bit between hosts, and every rank must breed alike.
        return self.shard.world.broadcast(information[self.alleles].max(axis=(1, 2)))


def _alleles(feature: str, values: Values) -> list[Condition]:
    below = [Condition(feature, "<", value) for value in just_past("<", values).tolist()]
    above = [Condition(feature, ">", value) for value in just_past(">", values).tolist()]
    # Only a count or a status code recurs exactly. For other values, `==` stands for the looser bound.
    looser = above[: VALUES // 2] + below[VALUES // 2 :]
    equal = [
        Condition(feature, "==", value) if value.is_integer() and (values == value).sum() > 1 else bound
        for value, bound in zip(values.tolist(), looser, strict=True)
    ]
    return below + above + equal


def _evenly(length: int, count: int) -> NDArray[np.intp]:
    return np.linspace(0, length - 1, count).round().astype(np.intp)
