"""What the default method wants of its next rule: Matthews correlation, less a price on each condition."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rulesift_miner.anomaly.domain import Domain
from rulesift_miner.anomaly.fitness import Floats
from rulesift_miner.anomaly.kernel import ALWAYS, Rules
from rulesift_miner.anomaly.shard import Rows, Rule
from rulesift_miner.anomaly.strata import Counts, Weights

MIN_COST = 0.01
"""The Matthews correlation that a condition must add to be worth reading."""


class Goal:
    def __init__(self, domain: Domain, weights: Weights, found: Sequence[Rule]) -> None:
        self.domain, self.shard, self.weights = domain, domain.shard, weights
        covered = self.shard.matching_any(found)
        self.uncovered = self.shard.real & ~covered
        self.left, self._covered = self.shard.count(self.uncovered), self.shard.count(covered)
        # With few examples it must add more, or a condition could be had for one stray window.
        self.cost = MIN_COST + 1 / float((self.left + self._covered)[weights.faulty > 0].sum())
        self._count = domain.counter(self.uncovered)
        self._count_faulty = domain.counter(self.uncovered, faulty_only=True)
        self._before = self._correlation(np.zeros_like(self.left))

    def fitness(self, rules: Rules) -> Floats:
        """What evolution selects on: each rule's own correlation with the fault, in the uncovered rows.

        By `worth`, half of a good rule spoils the rules found so far, and would die out before it is whole.
        """
        return self.weights.confusion(self._count(rules), self.left).matthews - self.cost * _lengths(rules)

    def worth(self, matched: Counts, length: int | NDArray[np.intp]) -> Floats:
        """What rules that match so many of the uncovered rows would add to those found so far.

        A rule costs one condition more than it has, because it is one more way to raise a false incident.
        """
        return self._correlation(matched) - self._before - self.cost * (length + 1)

    def worths(self, rules: Rules, floor: float = -np.inf) -> Floats:
        """A rule that would miss the floor even with no false match is ruled out by the few faulty rows."""
        lengths = _lengths(rules)
        hopeful = (lengths > 0) & (self.worth(self._count_faulty(rules), lengths) >= floor)
        scores = np.full(len(rules), -np.inf)
        scores[hopeful] = self.worth(self._count(rules[hopeful]), lengths[hopeful])
        return scores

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


def _lengths(rules: Rules) -> NDArray[np.intp]:
    return np.asarray((rules != ALWAYS).sum(axis=1))
