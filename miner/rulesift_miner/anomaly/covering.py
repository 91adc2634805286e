"""The default method: sequential covering, with a genetic search for each rule."""

import numpy as np
from numpy.random import Generator

from rulesift_miner.anomaly.domain import Domain, Rules, just_past
from rulesift_miner.anomaly.fitness import Floats
from rulesift_miner.anomaly.genetics import Breeding, evolve
from rulesift_miner.anomaly.kernel import ALWAYS
from rulesift_miner.anomaly.shard import Counts, Rows, Rule
from rulesift_miner.anomaly.thresholds import centred, sweep

BREEDING = Breeding(population=200, generations=100, patience=12, selection=0.95, crossover=0.7, mutation=0.8)
MAX_RULES = 8
COST = 0.015


def gains(domain: Domain, label: int, among: Rows) -> Floats:
    shard = domain.shard
    singles = np.arange(len(domain.conditions) + 1, dtype=np.int32)[:, None]
    counts = domain.counter(among)(singles)
    gain = shard.confusion(label, counts, counts[ALWAYS]).information_gain
    return shard.world.broadcast(gain[domain.alleles].max(axis=(1, 2)))


def cover(domain: Domain, label: int, rng: Generator) -> list[Rule]:
    shard = domain.shard
    rules: list[Rule] = []
    everything = shard.count(shard.matching(()))
    while len(rules) < MAX_RULES:
        covered = shard.matching_any(rules)
        base = shard.count(covered)
        count = domain.counter(~covered)

        def worth(matched: Counts, length) -> Floats:
            return shard.confusion(label, base + matched, everything).matthews - COST * length

        def fitness(table: Rules) -> Floats:
            return worth(count(table), (table != ALWAYS).sum(axis=1))

        gain = gains(domain, label, ~covered)
        best = evolve(np.tile(domain.alleles, (2, 1, 1)), np.tile(gain, 2), fitness, BREEDING, rng)
        rule = list(domain.rule(best))
        for place, condition in enumerate(rule):
            if condition.operator != "==":
                among = shard.matching(rule[:place] + rule[place + 1 :]) & ~covered
                thresholds = just_past(condition.operator, domain.examples[condition.feature])
                scores = worth(sweep(shard, condition, thresholds, among), 0)
                condition = condition._replace(value=float(thresholds[scores.argmax()]))
                rule[place] = centred(shard, label, condition, among)
        if not rule or worth(shard.count(shard.matching(rule) & ~covered), len(rule)) <= worth(0 * base, 0):
            break
        rules.append(tuple(rule))
    return rules
