"""Covering peels the loudest hosts off a cause one by one. This puts a cause's pieces back together."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from rulesift_miner.clusters.cluster import Cluster
from rulesift_miner.clusters.evidence import doubts, unsteadiness
from rulesift_miner.clusters.log import ADDRESSES, Nodes

_SITE = 2  # the height of a /16 or a /48


def merge(found: Iterable[Cluster]) -> list[Cluster]:
    clusters: list[Cluster] = []
    for cluster in found:
        clusters = _absorb(cluster, clusters)
    for pieces in _same_question(clusters):
        if set(pieces) <= set(clusters) and (whole := _join(pieces)):
            clusters = _absorb(whole, [cluster for cluster in clusters if cluster not in pieces])
    return clusters


def _absorb(wide: Cluster, others: list[Cluster]) -> list[Cluster]:
    """A wide cluster has earned its breadth on alarms that narrower ones left, and may now take those in.

    It takes none that is louder than itself, and one that needs approval takes none that does not.
    """
    apart = []
    for narrow in sorted(others, key=lambda cluster: cluster.alarms):
        lesser = narrow.alarms <= wide.alarms and (doubts(narrow) or not doubts(wide))
        if wide.contains(narrow) and (lesser or narrow.contains(wide)):
            wide = Cluster(wide.log, wide.nodes, np.union1d(wide.rows, narrow.rows))
        else:
            apart.append(narrow)
    return [*apart, wide]


def _same_question(clusters: list[Cluster]) -> list[list[Cluster]]:
    """Proposals that a person would approve or refuse together. A burst is never grouped with background.

    Steady ones may be any hosts of one site that use one service. Others must differ in their sensor alone.
    """
    groups = defaultdict(list)
    for cluster in filter(doubts, clusters):
        steady = not unsteadiness(cluster)
        nodes = _site(cluster) if steady else cluster.nodes
        groups[steady, frozenset(item for item in nodes.items() if item[0] != "sensor")].append(cluster)
    return [pieces for pieces in groups.values() if len(pieces) > 1]


def _site(cluster: Cluster) -> Nodes:
    nodes = {field: node for field, node in cluster.nodes.items() if field != "sensor"}
    for field in nodes.keys() & ADDRESSES:
        column = cluster.log.columns[field]
        lineage = column.lineage(column.ranks[cluster.rows[0]])
        nodes[field] = [node for node in lineage if node.height <= max(_SITE, nodes[field].height)][-1]
    return nodes


def _join(pieces: list[Cluster]) -> Cluster | None:
    log, rows = pieces[0].log, np.sort(np.concatenate([piece.rows for piece in pieces]))
    if any(len(np.unique(log.columns[field].ranks[rows])) == 2 for field in ADDRESSES):
        return None  # two hosts are no reason for a prefix
    return Cluster.fitted(log, _site(pieces[0]), rows)
