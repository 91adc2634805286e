"""The default fitness: how much a rule adds to those found before it, less a price on each condition."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rulesift_miner.anomaly.domain import Domain
from rulesift_miner.anomaly.fitness import Floats
from rulesift_miner.anomaly.kernel import ALWAYS, Rules
from rulesift_miner.anomaly.shard import Rows, Rule
from rulesift_miner.anomaly.strata import Counts, Weights

CONDITION_COST = 0.015
"""The Matthews correlation that a condition must add to be worth reading."""


class Goal:
    def __init__(self, domain: Domain, weights: Weights, found: Sequence[Rule]) -> None:
        self.domain, self.shard, self.weights = domain, domain.shard, weights
        covered = self.shard.matching_any(found)
        self.uncovered = self.shard.real & ~covered
        self.left, self._covered = self.shard.count(self.uncovered), self.shard.count(covered)
        self._count = domain.counter(self.uncovered)
        self._before = self._correlation(np.zeros_like(self.left))

    def worth(self, matched: Counts, length: int | NDArray[np.intp]) -> Floats:
        """The fitness of rules that match so many of the uncovered rows."""
        return self._correlation(matched) - self._before - CONDITION_COST * length

    def fitness(self, rules: Rules) -> Floats:
        lengths = np.count_nonzero(rules != ALWAYS, axis=1)
        # A rule of no conditions scores 0, which would lure the population away from harder finds.
        return np.where(lengths > 0, self.worth(self._count(rules), lengths), -np.inf)

    def worth_of(self, rule: Rule) -> float:
        return float(self.worth(self.shard.count(self.rows(rule)), len(rule)))

    def rows(self, rule: Rule) -> Rows:
        """The rows that a rule would add."""
        return self.shard.matching(rule) & self.uncovered

    @property
    def reached(self) -> bool:
        """Whether even a flawless rule for all that is left would not pay for one condition."""
        return bool(self.worth(self.left * (self.weights.faulty > 0), 1) <= 0)

    def _correlation(self, matched: Counts) -> Floats:
        return self.weights.confusion(self._covered + matched, self._covered + self.left).matthews
