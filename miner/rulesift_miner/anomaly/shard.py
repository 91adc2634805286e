"""The training rows, spread over the ranks. All that the search learns of them is sums and extremes of
whole rows, which do not depend on how the rows were shared out."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rulesift_miner.anomaly.fitness import Confusion
from rulesift_miner.world import World
from rulesift_rules.anomaly import Condition
from rulesift_rules.job import Windows

Rule = tuple[Condition, ...]
Rows = NDArray[np.bool_]
Counts = NDArray[np.int64]
"""Rows of each label, along the last axis."""

_COMPARE = {"<": np.less, ">": np.greater, "==": np.equal}


def holds(condition: Condition, values: NDArray[np.float32]) -> Rows:
    return _COMPARE[condition.operator](values, np.float32(condition.value))


@dataclass(frozen=True)
class Shard:
    """One rank's rows, sorted by label."""

    world: World
    labels: list[str]
    normal_weight: float
    columns: dict[str, NDArray[np.float32]]
    spans: list[slice]  # the rows of each label

    @classmethod
    def scatter(cls, windows: Windows | None, world: World) -> Self:
        header = windows and (windows.features, windows.labels, windows.normal_weight, len(windows.label))
        features, labels, normal_weight, rows = world.broadcast(header)
        shares = _spans(world.shares(rows))
        label = world.scatter(windows and [windows.label[share] for share in shares])
        order = np.argsort(label, kind="stable")
        columns = {
            feature: world.scatter(windows and [windows.values[index, share] for share in shares]).take(order)
            for index, feature in enumerate(features)
        }
        return cls(world, labels, normal_weight, columns, _spans(np.bincount(label, minlength=len(labels))))

    def __len__(self) -> int:
        return int(self.spans[-1].stop)

    def matching(self, rule: Iterable[Condition]) -> Rows:
        rows = np.ones(len(self), bool)
        for condition in rule:
            rows &= holds(condition, self.columns[condition.feature])
        return rows

    def matching_any(self, rules: Iterable[Rule]) -> Rows:
        rows = np.zeros(len(self), bool)
        for rule in rules:
            rows |= self.matching(rule)
        return rows

    def count(self, rows: Rows) -> Counts:
        """How many of each label there are, on all ranks together."""
        return self.world.total(np.array([np.count_nonzero(rows[span]) for span in self.spans], np.int64))

    def confusion(self, label: int, matched: Counts, among: Counts) -> Confusion:
        """One label against all the others."""

        def others(counts: Counts) -> NDArray[np.float64]:
            faults = counts[..., 1:].sum(axis=-1) - counts[..., label]
            return np.asarray(faults + counts[..., 0] * self.normal_weight, np.float64)

        return Confusion(
            matched[..., label].astype(float), others(matched), float(among[label]), float(others(among))
        )


def _spans(lengths: Iterable[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(accumulate(lengths, initial=0))]
