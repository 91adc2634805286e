"""The training rows, spread over the ranks.

The default search learns only counts and extremes of them, which do not depend on how they were shared out.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rulesift_miner.anomaly.kernel import WORD
from rulesift_miner.anomaly.strata import Counts, Stratum, stratify
from rulesift_miner.world import World
from rulesift_rules.anomaly import Condition
from rulesift_rules.job import Windows
from rulesift_rules.matching import holds

Rule = tuple[Condition, ...]
Rows = NDArray[np.bool_]
Values = NDArray[np.float32]


@dataclass(frozen=True)
class Shard:
    """One rank's rows, by stratum. Each stratum is padded to whole words with rows that match nothing."""

    world: World
    strata: list[Stratum]
    spans: list[slice]  # the rows of each stratum
    real: Rows  # all but the padding
    columns: dict[str, Values]

    @classmethod
    def scatter(cls, windows: Windows | None, world: World) -> Self:
        """Deal out rank 0's windows, giving each rank rows in proportion to its speed."""
        strata, stratum = stratify(windows) if windows else (None, np.empty(0, np.int16))
        strata, features = world.broadcast(strata), world.broadcast(windows.features if windows else None)
        shares = _end_to_end(world.shares(sum(one.rows for one in strata)))
        stratum = world.scatter([stratum[share] for share in shares] if windows else None)

        sizes = np.bincount(stratum, minlength=len(strata))
        padded = -(-sizes // WORD) * WORD
        real = np.concatenate([np.arange(room) < size for size, room in zip(sizes, padded, strict=True)])
        source, padding = np.zeros(len(real), np.intp), np.flatnonzero(~real)
        source[real] = np.argsort(stratum, kind="stable")
        columns = {}
        for index, feature in enumerate(features):
            values = world.scatter([windows.values[index, share] for share in shares] if windows else None)
            columns[feature] = np.asarray(values).take(source)
            columns[feature][padding] = np.nan
        return cls(world, strata, _end_to_end(padded.tolist()), real, columns)

    def matching(self, rule: Iterable[Condition]) -> Rows:
        rows = self.real.copy()
        for condition in rule:
            rows &= holds(condition, self.columns[condition.feature])
        return rows

    def matching_any(self, rules: Iterable[Rule]) -> Rows:
        rows = np.zeros_like(self.real)
        for rule in rules:
            rows |= self.matching(rule)
        return rows

    def count(self, rows: Rows) -> Counts:
        """How many of these rows each stratum has, on all ranks together."""
        return self.world.total(np.array([np.count_nonzero(rows[span]) for span in self.spans], np.int64))

    def values(self, feature: str, rows: Rows) -> list[Values]:
        """A feature in these rows, stratum by stratum."""
        return [self.columns[feature][span].compress(rows[span]) for span in self.spans]


def _end_to_end(lengths: Iterable[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(accumulate(lengths, initial=0))]
