"""Evolution finds the right region. These steps find the best rule in it."""

import numpy as np

from rulesift_miner.anomaly.domain import just_past
from rulesift_miner.anomaly.goal import CONDITION_COST, Goal
from rulesift_miner.anomaly.kernel import ALWAYS, Rules
from rulesift_miner.anomaly.shard import Rule
from rulesift_miner.anomaly.thresholds import gap, sweep
from rulesift_rules.anomaly import Condition

_RIVALS = 32
"""How many features may compete on margin for one place in a rule."""


def refine(goal: Goal, evolved: Rules) -> Rule:
    rule = goal.domain.rule(climb(goal, evolved))
    for step in (widest, sharpest):
        for place in range(len(rule)):
            rule = (*rule[:place], step(goal, rule[place], _without(rule, place)), *rule[place + 1 :])
    rule = prune(goal, rule)
    for place in range(len(rule)):
        centred = gap(goal.shard, goal.weights, rule[place], goal.rows(_without(rule, place))).centred()
        rule = (*rule[:place], centred, *rule[place + 1 :])
    return rule


def climb(goal: Goal, rule: Rules) -> Rules:
    """Add, drop or replace one condition at a time, for as long as that helps."""
    choices = goal.domain.singles
    while True:
        rule = np.append(rule[rule != ALWAYS], np.int32(ALWAYS))
        neighbours = np.where(np.eye(len(rule), dtype=bool)[:, None], choices, rule).reshape(-1, len(rule))
        scores = goal.fitness(neighbours)
        if scores.max() <= scores[-len(choices) + ALWAYS]:  # ALWAYS in the spare place is the rule itself
            return rule
        rule = neighbours[scores.argmax()]


def widest(goal: Goal, condition: Condition, rest: Rule) -> Condition:
    """Of the conditions that do about as well in this place, the one that leaves most room for change.

    Many features may part the training rows equally well. The next incident will be a little different.
    """
    domain, among = goal.domain, goal.rows(rest)
    scores = goal.worth(domain.counter(among)(domain.singles), 0)
    by_feature = domain.alleles.reshape(len(domain.alleles), -1)
    champions = by_feature[np.arange(len(by_feature)), scores[by_feature].argmax(axis=1)]
    champions = champions[np.argsort(-scores[champions], kind="stable")][:_RIVALS]
    rivals = champions[scores[champions] > scores[champions[0]] - CONDITION_COST].tolist()

    def merit(index: int) -> float:
        rival = domain.conditions[index]
        margin = gap(goal.shard, goal.weights, rival, among).margin(domain.samples[rival.feature])
        return float(scores[index]) + CONDITION_COST * margin

    return domain.conditions[max(rivals, key=merit)] if len(rivals) > 1 else condition


def sharpest(goal: Goal, condition: Condition, rest: Rule) -> Condition:
    """The condition at its best threshold."""
    if condition.operator == "==":
        return condition
    thresholds = just_past(condition.operator, np.unique(goal.domain.samples[condition.feature].faulty))
    scores = goal.worth(sweep(goal.shard, condition, thresholds, goal.rows(rest)), 0)
    return condition._replace(value=float(thresholds[scores.argmax()]))


def prune(goal: Goal, rule: Rule) -> Rule:
    """Drop each condition that does not pay its way, or that only tests whether its feature is known."""
    for place in reversed(range(len(rule))):
        rest = _without(rule, place)
        idle = gap(goal.shard, goal.weights, rule[place], goal.rows(rest)).stops_nothing
        if idle or (rest and goal.worth_of(rest) >= goal.worth_of(rule)):
            rule = rest
    return rule


def _without(rule: Rule, place: int) -> Rule:
    return rule[:place] + rule[place + 1 :]
