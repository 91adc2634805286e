"""Zhao's method as published, with equations 1 and 2 corrected."""

import operator

import numpy as np
from numpy.random import Generator

from rulesift_miner.anomaly.domain import Domain
from rulesift_miner.anomaly.fitness import Floats, compre
from rulesift_miner.anomaly.genetics import Breeding, Fitness, evolve
from rulesift_miner.anomaly.kernel import ALWAYS, Rules
from rulesift_miner.anomaly.shard import Rule
from rulesift_miner.anomaly.strata import by_window
from rulesift_miner.anomaly.thresholds import gap

BREEDING = Breeding(population=720, generations=200, patience=200, selection=0.8, crossover=1, mutation=0.05)
RUNS = 3
W1, W2 = 0.8, 0.2  # the paper asks only that they add up to 1


def best_of_shards(domain: Domain, rng: Generator) -> list[Rule]:
    """Algorithm 1: each rank evolves rules on its own rows, and a reduce merges them. The fittest wins."""
    shard, own = domain.shard, domain.alone()
    weights, gain, fitness = by_window(shard.strata, domain.label), own.overall_gain(), equation_6(own)
    runs = rng.spawn(RUNS * shard.world.size)[shard.world.rank :: shard.world.size]
    champions = [evolve(own.alleles, gain, fitness, BREEDING, run) for run in runs]

    champions = shard.world.reduce(champions, operator.add)
    overall = equation_6(domain)
    rule = domain.rule(max(champions, key=lambda champion: overall(champion[None])[0]))
    rule = tuple(gap(shard, weights, condition, shard.real).centred() for condition in rule)
    return [rule] if rule else []


def equation_6(domain: Domain) -> Fitness:
    """w1·Se·Sp + w2·compre."""
    shard, weights = domain.shard, by_window(domain.shard.strata, domain.label)
    count, rows, gain = domain.counter(shard.real), shard.count(shard.real), domain.overall_gain()
    feature_of = np.empty(len(domain.singles), np.intp)
    feature_of[domain.alleles], feature_of[ALWAYS] = np.arange(len(gain))[:, None, None], len(gain)

    def fitness(rules: Rules) -> Floats:
        used = np.zeros((len(rules), len(gain) + 1), bool)
        np.put_along_axis(used, feature_of[rules], True, axis=1)
        confusion = weights.confusion(count(rules), rows)
        return W1 * confusion.sensitivity * confusion.specificity + W2 * compre(gain, used[:, :-1])

    return fitness
