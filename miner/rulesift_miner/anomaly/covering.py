"""The default method: evolve a rule, refine it, set aside the rows it matches, and go again."""

import math
from operator import itemgetter

from numpy.random import Generator

from rulesift_miner.anomaly.domain import Domain
from rulesift_miner.anomaly.genetics import Breeding, evolve
from rulesift_miner.anomaly.goal import Goal
from rulesift_miner.anomaly.refining import climb, refine
from rulesift_miner.anomaly.shard import Rule
from rulesift_miner.anomaly.strata import by_incident, by_window

BREEDING = Breeding(population=200, generations=100, patience=10, selection=0.95, crossover=0.7, mutation=0.8)
MAX_RULES = 8

SLACK = 0.03
"""A near miss counts as a false match, since healthy windows will stray a little further than they have."""

MIN_PRECISION = 0.2
"""Low, as unlabelled time is only probably normal: a right rule also finds faults that nobody labelled."""

_RUNS, _CHEAP_ROWS = 3, 200_000
"""A history this short has many chance optima, and is cheap to search: it gets the best of several runs."""


def cover(domain: Domain, rng: Generator) -> list[Rule]:
    weights = by_incident(domain.shard.strata, domain.label)
    rules: list[Rule] = []
    while len(rules) < MAX_RULES and (rule := _next_rule(Goal(domain, weights, rules), rng)):
        rules.append(rule)

    # Later rules may have made an earlier one needless.
    for rule in reversed(rules.copy()):
        if Goal(domain, weights, [other for other in rules if other != rule]).worth_of(rule) <= 0:
            rules.remove(rule)
    return rules


def _next_rule(goal: Goal, rng: Generator) -> Rule:
    """Empty if no rule is worth adding."""
    if goal.reached:
        return ()
    # Two genes for each feature, so that a rule can bound it on both sides.
    alleles = goal.domain.alleles.repeat(2, axis=0)
    gain = goal.domain.gain(goal.weights, goal.uncovered).repeat(2)
    runs = _RUNS if goal.left.sum() <= _CHEAP_ROWS else 1
    found = (climb(goal, evolve(alleles, gain, goal.fitness, BREEDING, rng)) for _ in range(runs))
    worth, best = max(found, key=itemgetter(0))
    rule = refine(goal, best) if worth > 0 else ()
    return rule if rule and goal.worth_of(rule) > 0 and _credible(goal, rule) else ()


def _credible(goal: Goal, rule: Rule) -> bool:
    """Some rule fits any few rows by chance. A real one tells more bits than it took to choose it."""
    shard, domain = goal.shard, goal.domain
    confusion = by_window(shard.strata, domain.label).confusion(shard.count(goal.rows(rule)), goal.left)
    told = shard.world.broadcast(float(confusion.information) - len(rule) * math.log2(domain.alleles.size))
    return told > 0 and bool(confusion.precision >= MIN_PRECISION)
