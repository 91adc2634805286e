"""The alarms of one signature, deduplicated, in the form that the searches read."""

from bisect import bisect_left
from collections.abc import Mapping

import numpy as np
import polars as pl
from msgspec import structs
from numpy.typing import NDArray

from rulesift_rules.alarm import UNREADABLE
from rulesift_rules.extents import Key
from rulesift_rules.suppression import DEFAULT_GID, Match
from rulesift_rules.taxonomy import Taxonomy
from rulesift_rules.times import HOUR, MINUTE
from rulesift_rules.trees import FIRST_UNPRIVILEGED_PORT, MISSING, Node, Tree

MIN_ALARMS = 10  # in a cluster
MAX_CLUSTERS = 40  # from one pass over a signature
MAX_SIGNATURES = 1000  # the loudest are searched

ADDRESSES = ("src_ip", "dest_ip")
_COLUMNS = (*ADDRESSES, "sensor", "dest_port", "src_port", "proto")
FIELDS = (*_COLUMNS, "time", "days")
"""The trees that a chromosome picks from. The signature and its severity are never generalised."""

_SLOT = 15 * MINUTE  # every time zone's hours begin on a quarter hour
_LAST_TIME = 253402300800  # the year 10000

Rows = NDArray[np.intp]
Nodes = dict[str, Node]
"""A cluster: a node for each field that it limits."""


def by_signature(alarms: pl.DataFrame, keep_source_ports: bool = False) -> list[pl.DataFrame]:
    """One table for each signature and severity, loudest first, in which a row stands for `count` alarms."""
    numbered, text = pl.col("sid").is_not_null(), pl.col("signature")
    rows = alarms.lazy().filter(
        numbered | (text != ""), pl.col("engine") != UNREADABLE, pl.col("time").is_between(0, _LAST_TIME - 1)
    )
    if "count" not in alarms.columns:
        rows = rows.with_columns(count=pl.lit(1, pl.Int64))
    if not keep_source_ports:
        rows = rows.with_columns(pl.col("src_port").clip(upper_bound=FIRST_UNPRIVILEGED_PORT))
    identity = ["engine", "sid", "severity", "generator", "name"]
    distinct = (
        rows.with_columns(
            generator=pl.when(numbered).then(pl.col("gid").fill_null(DEFAULT_GID)),
            name=pl.when(~numbered | (pl.col("engine") == "")).then(text),
            slot=pl.col("time") // _SLOT * _SLOT,
        )
        .group_by(*identity, "slot", *_COLUMNS, maintain_order=True)
        .agg(pl.col("time").min(), pl.col("gid").max(), text.first(), pl.col("count").sum())
        .with_columns(total=pl.col("count").sum().over(identity))
        .filter(pl.col("total") >= MIN_ALARMS)
        .with_columns(place=pl.struct("total", *identity).rank("dense", descending=True))
        .filter(pl.col("place") <= MAX_SIGNATURES)
        .sort("place", "time", maintain_order=True)
        .drop("generator", "name", "total")
    )
    return distinct.collect().partition_by("place", include_key=False)


def history_hours(tables: list[pl.DataFrame]) -> int:
    """How long the log is, not counting days without an alarm: one stray date must not stretch it."""
    hours = np.unique(np.concatenate([table["slot"].unique() // HOUR for table in tables]))
    return int(min(np.ptp(hours) + 1, 24 * len(np.unique(hours // 24))))


class Column:
    """One field's values, as ranks among its sorted keys: a node is then a few ranges of ranks."""

    def __init__(self, tree: Tree, values: pl.Series) -> None:
        self.tree = tree
        distinct = values.unique().sort()
        keys = [tree.key(value) for value in distinct]
        self._keys = sorted(set(keys))
        ranks = {key: rank for rank, key in enumerate(self._keys)}
        self.ranks = values.replace_strict(
            distinct, [ranks[key] for key in keys], return_dtype=pl.Int32
        ).to_numpy()
        self._lineages: dict[int, list[Node]] = {}

    def key(self, rank: int) -> Key:
        return self._keys[rank]

    def lineage(self, rank: int) -> list[Node]:
        if rank not in self._lineages:
            self._lineages[rank] = self.tree.lineage(self._keys[rank])
        return self._lineages[rank]

    def spans(self, node: Node) -> list[tuple[int, int]]:
        spans = ((bisect_left(self._keys, low), bisect_left(self._keys, high)) for low, high in node.extent)
        return [(low, high) for low, high in spans if low < high]

    def under(self, node: Node, ranks: NDArray[np.int32]) -> NDArray[np.bool_]:
        found = np.zeros(len(ranks), bool)
        for low, high in self.spans(node):
            found |= (ranks >= low) & (ranks < high)
        return found


class Log:
    def __init__(self, table: pl.DataFrame, taxonomy: Taxonomy, history_hours: int) -> None:
        self.table = table  # in time order
        self.history_hours = history_hours
        self.count = table["count"].to_numpy()
        self.hour = (table["slot"] // HOUR).cast(pl.Int64).to_numpy()
        self.columns = {
            field: Column(taxonomy.trees[field], table[field if field in _COLUMNS else "slot"])
            for field in FIELDS
        }
        first = table.row(0, named=True)
        self.title: str = first["signature"]
        self.severity: int | None = first["severity"]
        gid = None if first["sid"] is None else table["gid"].sort(nulls_last=True)[0]
        signature = Match.of_signature(first["engine"], gid, first["sid"], self.title)
        self.signature = structs.replace(
            signature, severity=MISSING if self.severity is None else self.severity
        )

    @property
    def rows(self) -> Rows:
        return np.arange(len(self.count))

    def match(self, nodes: Mapping[str, Node]) -> Match:
        return structs.replace(self.signature, **{field: node.name for field, node in nodes.items()})

    def covered(self, nodes: Mapping[str, Node], rows: Rows) -> Rows:
        for field, node in nodes.items():
            column = self.columns[field]
            rows = rows[column.under(node, column.ranks[rows])]
        return rows
