"""Evolution finds the right region. These steps find the best rule in it."""

import numpy as np

from rulesift_miner.anomaly.goal import Goal
from rulesift_miner.anomaly.kernel import ALWAYS, Rules
from rulesift_miner.anomaly.shard import Rule
from rulesift_miner.anomaly.thresholds import gap, sweep
from rulesift_rules.anomaly import Condition

_RIVALS = 32
"""How many features may compete on margin for one place in a rule."""


def refine(goal: Goal, indexes: Rules) -> Rule:
    for place in range(len(indexes)):
        indexes = widest(goal, indexes, place)
    rule = goal.domain.rule(indexes)
    for place in range(len(rule)):
        rule = _with(rule, place, sharpest(goal, rule[place], _without(rule, place)))
    rule = prune(goal, rule)
    for place in range(len(rule)):
        centred = gap(goal.shard, goal.weights, rule[place], goal.rows(_without(rule, place))).centred()
        rule = _with(rule, place, centred)
    return rule


def climb(goal: Goal, rule: Rules) -> tuple[float, Rules]:
    """Add, drop or replace one condition at a time, for as long as that helps. Gives its worth too."""
    score = float(goal.worths(rule[None])[0])
    while True:
        rule = rule[rule != ALWAYS]
        roomy = np.append(rule, np.int32(ALWAYS))
        neighbours = np.concatenate([_variants(goal, roomy, place) for place in range(len(roomy))])
        scores = goal.worths(neighbours, floor=score)
        if scores.max() <= score:
            return score, rule
        score, rule = float(scores.max()), neighbours[scores.argmax()]


def widest(goal: Goal, rule: Rules, place: int) -> Rules:
    """Of the conditions that do about as well in this place, take the one that leaves most room for change.

    Many features may part the training rows equally well, and the next incident will be a little different.
    """
    domain, variants = goal.domain, _variants(goal, rule, place)
    floor = float(goal.worths(rule[None])[0]) - goal.cost
    scores = goal.worths(variants, floor)
    by_feature = domain.alleles.reshape(len(domain.alleles), -1)
    best = by_feature[np.arange(len(by_feature)), scores[by_feature].argmax(axis=1)]
    rivals = [index for index in best[np.argsort(-scores[best], kind="stable")] if scores[index] > floor]
    among = goal.rows(domain.rule(np.delete(rule, place)))

    def merit(index: int) -> float:
        rival = domain.conditions[index]
        margin = gap(goal.shard, goal.weights, rival, among).margin(domain.samples[rival.feature])
        return float(scores[index]) + goal.cost * margin

    winner: Rules = variants[max(rivals[:_RIVALS], key=merit) if len(rivals) > 1 else rivals[0]]
    return winner


def sharpest(goal: Goal, condition: Condition, rest: Rule) -> Condition:
    """The condition at its best threshold."""
    if condition.operator == "==":
        return condition
    sample = goal.domain.samples[condition.feature]
    thresholds = np.stack([sample.thresholds(condition.operator, share) for share in (0, goal.domain.slack)])
    tight, loose = sweep(goal.shard, condition, thresholds, goal.rows(rest))
    scores = goal.worth(np.where(goal.weights.faulty > 0, tight, loose), 0)
    return condition._replace(value=float(thresholds[0, scores.argmax()]))


def prune(goal: Goal, rule: Rule) -> Rule:
    """Drop each condition that does not pay its way, or that only tests whether its feature is known."""
    for place in reversed(range(len(rule))):
        rest = _without(rule, place)
        idle = gap(goal.shard, goal.weights, rule[place], goal.rows(rest)).stops_nothing
        if idle or (rest and goal.worth_of(rest) >= goal.worth_of(rule)):
            rule = rest
    return rule


def _variants(goal: Goal, rule: Rules, place: int) -> Rules:
    """The rule with each of the domain's conditions in this place, and with none."""
    return np.where(np.arange(len(rule)) == place, goal.domain.singles, rule)


def _with(rule: Rule, place: int, condition: Condition) -> Rule:
    return (*rule[:place], condition, *rule[place + 1 :])


def _without(rule: Rule, place: int) -> Rule:
    return rule[:place] + rule[place + 1 :]
