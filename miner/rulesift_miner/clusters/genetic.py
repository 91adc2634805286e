"""The genetic search for one cluster, and the local optimisation that finishes it."""

import numpy as np

from rulesift_miner.clusters.space import Chromosome, Space

_POPULATION = 24
_MUTATION = 0.2  # for each gene
_PATIENCE = 4  # generations without a better best
_STARTS = 16
_CLIMBERS = 4


def best_cluster(space: Space, rng: np.random.Generator) -> Chromosome:
    finalists = _evolve(space, _founders(space, rng), rng)[:_CLIMBERS]
    return max((climb(space, start) for start in finalists), key=space.fitness)


def _founders(space: Space, rng: np.random.Generator) -> list[Chromosome]:
    """Peaks climbed from the commonest alarms, from random nodes and from the roots.

    Good clusters come both narrow and wide, with valleys between, and random founders soon agree on one kind.
    """
    leaves = _fittest(space, [tuple(path[0] for path in stem) for stem in space.stems])
    raised = _fittest(space, generalised_alarms(space, 4 * _POPULATION, rng))
    roots = tuple(path[-1] for path in space.stems[0])
    starts = [*leaves[:_STARTS], *raised[:_STARTS], roots]
    return _fittest(space, [climb(space, start) for start in starts] + raised)


def _evolve(space: Space, population: list[Chromosome], rng: np.random.Generator) -> list[Chromosome]:
    """The last generation, fittest first."""
    stale = 0
    while stale < _PATIENCE:
        best = population[0]
        population = _fittest(space, population + _offspring(space, population, rng))
        stale = stale + 1 if population[0] == best else 0
    return population


def climb(space: Space, chromosome: Chromosome) -> Chromosome:
    """Step to the best parent or child until none improves."""
    while True:
        step = max([chromosome, *space.neighbours(chromosome, space.fitness(chromosome))], key=space.fitness)
        if step == chromosome:
            return chromosome
        chromosome = step


def generalised_alarms(space: Space, count: int, rng: np.random.Generator) -> list[Chromosome]:
    """Real alarms with each field raised by a random amount: unlike random nodes, these cover something."""
    stems = rng.integers(len(space.stems), size=count).tolist()
    heights = rng.random((count, len(space.genes))).tolist()
    return [
        tuple(path[int(height * len(path))] for path, height in zip(space.stems[stem], raised, strict=True))
        for stem, raised in zip(stems, heights, strict=True)
    ]


def _offspring(space: Space, population: list[Chromosome], rng: np.random.Generator) -> list[Chromosome]:
    """Tournaments of two, uniform crossover, and mutation to an ancestor of some other alarm."""
    shape = _POPULATION, len(space.genes)
    winners = rng.integers(len(population), size=(2, 2, _POPULATION)).min(axis=0)
    mothers, fathers = np.array(population)[winners]
    children = np.where(rng.random(shape) < 0.5, mothers, fathers)
    mutants = np.where(rng.random(shape) < _MUTATION, generalised_alarms(space, _POPULATION, rng), children)
    return list(map(tuple, mutants.tolist()))


def _fittest(space: Space, candidates: list[Chromosome]) -> list[Chromosome]:
    return sorted(dict.fromkeys(candidates), key=space.fitness, reverse=True)[:_POPULATION]
