"""The default method: evolve a rule, refine it, set aside the rows it matches, and go again."""

import math

from numpy.random import Generator

from rulesift_miner.anomaly.domain import Domain
from rulesift_miner.anomaly.genetics import Breeding, evolve
from rulesift_miner.anomaly.goal import Goal
from rulesift_miner.anomaly.refining import refine
from rulesift_miner.anomaly.shard import Rule
from rulesift_miner.anomaly.strata import by_incident, by_window

BREEDING = Breeding(population=200, generations=100, patience=10, selection=0.95, crossover=0.7, mutation=0.8)
MAX_RULES = 8
MIN_PRECISION = 0.2
"""Low, because unlabelled time is only probably normal: a right rule also finds the faults nobody labelled."""


def cover(domain: Domain, label: int, rng: Generator) -> list[Rule]:
    weights = by_incident(domain.shard.strata, label)
    rules: list[Rule] = []
    while len(rules) < MAX_RULES and not (goal := Goal(domain, weights, rules)).reached:
        gain = domain.gain(weights, goal.uncovered)
        # Two genes for each feature, so that a rule can bound it on both sides.
        evolved = evolve(domain.alleles.repeat(2, axis=0), gain.repeat(2), goal.fitness, BREEDING, rng)
        rule = refine(goal, evolved)
        if not (rule and goal.worth_of(rule) > 0 and _credible(goal, rule, label)):
            break
        rules.append(rule)

    # Later rules may have made an earlier one needless.
    for rule in reversed(rules.copy()):
        if Goal(domain, weights, [other for other in rules if other != rule]).worth_of(rule) <= 0:
            rules.remove(rule)
    return rules


def _credible(goal: Goal, rule: Rule, label: int) -> bool:
    """Some rule fits any few rows by chance. A real one tells more bits than it took to choose it."""
    confusion = by_window(goal.shard.strata, label).confusion(goal.shard.count(goal.rows(rule)), goal.left)
    choice = len(rule) * math.log2(goal.domain.alleles.size)
    return goal.shard.world.broadcast(
        bool(confusion.information > choice and confusion.precision >= MIN_PRECISION)
    )
