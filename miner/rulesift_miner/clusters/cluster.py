"""A cluster of one signature's alarms."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rulesift_miner.clusters.log import ADDRESSES, Column, Log, Nodes, Rows
from rulesift_rules.addresses import enclosing
from rulesift_rules.extents import covers, union
from rulesift_rules.trees import Node

_PERIODS = {"time": 24, "days": 7 * 24}  # hours
_RARE = 0.1  # of the hours in which the commonest value was seen
_LISTED_SENSORS = 8


@dataclass(frozen=True, eq=False)
class Cluster:
    log: Log
    nodes: Nodes
    rows: Rows  # its own: no row is in two clusters

    @classmethod
    def fitted(cls, log: Log, nodes: Nodes, free: Rows) -> Self:
        """The cluster of these nodes among the free rows, claiming no more and no less than they show.

        A time counts only once it has come round again. Addresses shrink to the longest prefix that its
        regular hosts share, and sensors to those that regularly see it.
        """
        duration = np.ptp(log.hour[log.covered(nodes, free)])
        nodes = {field: node for field, node in nodes.items() if duration >= _PERIODS.get(field, 0)}
        rows = log.covered(nodes, free)
        for field in (*ADDRESSES, "sensor"):
            column, regulars = log.columns[field], _regulars(log, field, rows)
            node = (
                _sensors(column, regulars)
                if field == "sensor"
                else _prefix(column, regulars, nodes.get(field))
            )
            if node:
                nodes[field] = node
                rows = log.covered({field: node}, rows)
        return cls(log, nodes, rows)

    @cached_property
    def alarms(self) -> int:
        return int(self.log.count[self.rows].sum())

    @cached_property
    def hourly(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The hours in which it was seen, and the alarms in each."""
        hours, starts = np.unique(self.log.hour[self.rows], return_index=True)
        return hours, np.add.reduceat(self.log.count[self.rows], starts)

    def contains(self, other: "Cluster") -> bool:
        limits = self.nodes.items()
        return all(
            field in other.nodes and covers(node.extent, other.nodes[field].extent) for field, node in limits
        )


def _regulars(log: Log, field: str, rows: Rows) -> list[int]:
    """The ranks of a field's values, less any strays: an attacker's visit must not stretch a cluster.

    Where rare values are common, as with the servers that people browse, none is a stray.
    """
    hours = log.hour[rows] - log.hour[rows[0]]
    sightings = np.unique(log.columns[field].ranks[rows] * (hours[-1] + 1) + hours)
    ranks, seen = np.unique(sightings // (hours[-1] + 1), return_counts=True)
    rare = seen <= _RARE * seen.max()
    return list(ranks[~rare] if seen[rare].sum() <= _RARE * seen.sum() else ranks)


def _prefix(column: Column, ranks: list[int], node: Node | None) -> Node | None:
    prefix = enclosing(column.key(ranks[0]), column.key(ranks[-1]))
    if node and prefix and prefix.extent != node.extent and covers(node.extent, prefix.extent):
        return prefix._replace(height=node.height)
    return node


def _sensors(column: Column, ranks: list[int]) -> Node | None:
    """The narrowest node over these sensors, or a short list of them where that is narrower."""
    lineages = [column.lineage(rank) for rank in ranks]
    if not all(lineages):
        return None
    extent = union(lineage[0].extent for lineage in lineages)
    shared = next((node for node in lineages[0] if covers(node.extent, extent)), None)
    if len(lineages) > _LISTED_SENSORS or (shared and shared.extent == extent):
        return shared
    return Node(tuple(str(lineage[0].name) for lineage in lineages), extent)
