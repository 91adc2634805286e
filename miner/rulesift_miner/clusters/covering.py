"""Covers one signature's alarms cluster by cluster, and turns each cluster into a guarded suppression."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulesift_miner.clusters.evidence import busy_hour, ceiling, doubts, evidence
from rulesift_miner.clusters.genetic import best_cluster
from rulesift_miner.clusters.log import MIN_ALARMS, Log, Nodes, Rows
from rulesift_miner.clusters.space import Space
from rulesift_rules.addresses import enclosing
from rulesift_rules.extents import covers
from rulesift_rules.lifecycle import State
from rulesift_rules.suppression import Suppression

MAX_CLUSTERS = 40  # for one signature, in each pass

_PERIODS = {"time": 24, "days": 7 * 24}  # hours
_UNIT = 1 << 20  # the weight of one alarm; weights are whole numbers, so that their sums are exact


class Cluster(NamedTuple):
    nodes: Nodes
    rows: Rows  # those that no earlier cluster took


def suppressions(log: Log, history: int, rng: np.random.Generator) -> list[Suppression]:
    clusters: list[Cluster] = []
    for cluster in cover(log, rng):
        clusters = _absorb(log, cluster, clusters, history)
    return [_guarded(log, cluster, history) for cluster in clusters]


def cover(log: Log, rng: np.random.Generator) -> Iterator[Cluster]:
    """The background first, then what is left of the bursts."""
    left = log.rows
    for weigh in (_by_presence, _as_counted):
        for _ in range(MAX_CLUSTERS):
            if log.count[left].sum() < MIN_ALARMS:
                return
            space = Space(log, left, weigh(log, left))
            cluster = _fit_to_evidence(log, space.decode(best_cluster(space, rng)), left)
            if log.count[cluster.rows].sum() < MIN_ALARMS:
                break
            yield cluster
            left = np.setdiff1d(left, cluster.rows, assume_unique=True)


def _by_presence(log: Log, rows: Rows) -> NDArray[np.int64]:
    """An alarm weighs once in each quarter hour, however often it repeats, and no hour outweighs a busy one.

    So a loud host does not split the cause that it shares with quiet ones, and a flood cannot stretch the
    background's cluster over itself.
    """
    _, present = np.unique(log.hour[rows], return_counts=True)
    return np.repeat(np.maximum(1, _UNIT * np.minimum(present, busy_hour(present)) // present), present)


def _as_counted(log: Log, rows: Rows) -> NDArray[np.int64]:
    return log.count[rows]


def _fit_to_evidence(log: Log, nodes: Nodes, left: Rows) -> Cluster:
    """Drop a time that has not come round again, and narrow addresses to their longest common prefix."""
    duration = np.ptp(log.hour[log.covered(nodes, left)])
    nodes = {field: node for field, node in nodes.items() if duration >= _PERIODS.get(field, 0)}
    rows = log.covered(nodes, left)
    for field in nodes.keys() & {"src_ip", "dest_ip"}:
        column = log.columns[field]
        prefix = enclosing(column.key(column.ranks[rows].min()), column.key(column.ranks[rows].max()))
        if (
            prefix
            and not covers(prefix.extent, nodes[field].extent)
            and covers(nodes[field].extent, prefix.extent)
        ):
            nodes[field] = prefix
    return Cluster(nodes, rows)


def _absorb(log: Log, wide: Cluster, earlier: list[Cluster], history: int) -> list[Cluster]:
    """A wide cluster has earned its breadth on alarms that narrower ones left, and may now take those in.

    It takes none that is louder than itself, and never borrows its steadiness from one that is active.
    """
    apart = []
    for narrow in sorted(earlier, key=lambda cluster: int(log.count[cluster.rows].sum())):
        if (
            _inside(narrow.nodes, wide.nodes)
            and log.count[narrow.rows].sum() <= log.count[wide.rows].sum()
            and (doubts(log, narrow.rows, history) or not doubts(log, wide.rows, history))
        ):
            wide = Cluster(wide.nodes, np.union1d(wide.rows, narrow.rows))
        else:
            apart.append(narrow)
    return [*apart, wide]


def _inside(narrow: Nodes, wide: Nodes) -> bool:
    return all(field in narrow and covers(node.extent, narrow[field].extent) for field, node in wide.items())


def _guarded(log: Log, cluster: Cluster, history: int) -> Suppression:
    against = doubts(log, cluster.rows, history)
    shown = evidence(log, cluster.rows, "; ".join(against) or "it is steady background of low severity")
    state: State = "proposed" if against else "active"
    return Suppression.mined(log.match(cluster.nodes), state, ceiling(log, cluster.rows), shown)
