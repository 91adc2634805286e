"""Covers one signature's alarms cluster by cluster, and turns each cluster into a guarded suppression."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from rulesift_miner.clusters.cluster import Cluster
from rulesift_miner.clusters.evidence import busy_hour, ceiling, doubts, evidence
from rulesift_miner.clusters.genetic import best_cluster
from rulesift_miner.clusters.log import MAX_CLUSTERS, MIN_ALARMS, Log, Rows
from rulesift_miner.clusters.merging import merge
from rulesift_miner.clusters.space import Space
from rulesift_rules.suppression import Suppression

_UNIT = 1 << 20  # weights are whole numbers, so that their sums are exact


def suppressions(log: Log, rng: np.random.Generator) -> list[Suppression]:
    return [_guarded(cluster) for cluster in merge(_cover(log, rng))]


def _cover(log: Log, rng: np.random.Generator) -> Iterator[Cluster]:
    """The background first, then what is left of the bursts."""
    free = log.rows
    for weigh in (_by_presence, _by_count):
        for _ in range(MAX_CLUSTERS):
            if log.count[free].sum() < MIN_ALARMS:
                return
            space = Space(log, free, weigh(log, free))
            cluster = Cluster.fitted(log, space.decode(best_cluster(space, rng)), free)
            if cluster.alarms < MIN_ALARMS:
                break
            yield cluster
            free = np.setdiff1d(free, cluster.rows, assume_unique=True)


def _by_presence(log: Log, rows: Rows) -> NDArray[np.int64]:
    """An alarm weighs once in each quarter hour, however often it repeats, and no hour outweighs a busy one.

    So a loud host does not split the cause that it shares with quiet ones, and a flood cannot stretch the
    background's cluster over itself.
    """
    _, present = np.unique(log.hour[rows], return_counts=True)
    return np.repeat(np.maximum(1, _UNIT * np.minimum(present, busy_hour(present)) // present), present)


def _by_count(log: Log, rows: Rows) -> NDArray[np.int64]:
    return log.count[rows]


def _guarded(cluster: Cluster) -> Suppression:
    against = doubts(cluster)
    return Suppression.mined(
        cluster.log.match(cluster.nodes),
        "proposed" if against else "active",
        ceiling(cluster),
        evidence(cluster, "; ".join(against) or "it is steady background of low severity"),
    )
