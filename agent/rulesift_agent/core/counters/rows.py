"""Readings laid out for vectorised work: joined, then ordered by series and time."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rulesift_agent.core.counters import mib
from rulesift_agent.core.counters.memory import Memory
from rulesift_agent.core.readings import Column, Kind, Readings, Series

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


class Source(NamedTuple):
    """A column's identity: two devices may give one name as different things."""

    name: str
    kind: Kind

    @property
    def dtype(self) -> type[np.generic]:
        """A MIB's counters are whole. Others may have fractions too, and a long double holds either exactly."""
        if self.kind in ("gauge", "rate"):
            return np.float64
        return np.uint64 if mib.is_known(self.name) else np.longdouble


class Batch(Struct, frozen=True, array_like=True):
    """Rows of many Readings, in arrival order."""

    series: list[Series]
    row_series: np.ndarray
    time: np.ndarray
    columns: dict[Source, Column]

    def take(self, rows: Mask | NDArray[np.intp]) -> "Batch":
        """These rows, without the columns that none of them has."""
        columns = {
            source: Column(column.kind, column.values[rows], known)
            for source, column in self.columns.items()
            if (known := column.known[rows]).any()
        }
        return Batch(self.series, self.row_series[rows], self.time[rows], columns)


def join(parts: Sequence[Readings] | Sequence[Batch]) -> Batch:
    starts = np.cumsum([0, *(len(part.time) for part in parts)]).tolist()
    pieces: dict[tuple[Any, Kind], list[tuple[int, Column]]] = defaultdict(list)
    series: list[Series] = []
    row_series = []
    for start, part in zip(starts, parts, strict=False):
        row_series.append(part.row_series + len(series))
        series += part.series
        for name, column in part.columns.items():
            pieces[name, column.kind].append((start, column))
    columns = {}
    for (name, kind), found in pieces.items():
        source = name if isinstance(name, Source) else Source(name, kind)
        values, known = np.zeros(starts[-1], source.dtype), np.zeros(starts[-1], bool)
        with np.errstate(invalid="ignore"):  # an unknown value may be anything
            for start, column in found:
                rows = slice(start, start + len(column.known))
                values[rows], known[rows] = column.values, column.known
        columns[source] = Column(kind, values, known & np.isfinite(values))
    return Batch(series, np.concatenate(row_series), np.concatenate([part.time for part in parts]), columns)


class Rows:
    """The rows of some consecutive windows, each series' rows together and in order."""

    def __init__(
        self, batch: Batch, slots: NDArray[np.intp], windows: NDArray[np.intp], count: int, memory: Memory
    ) -> None:
        """Each row has its series' slot, and its window's place among the `count`."""
        order = np.argsort(slots, kind="stable")
        ordered = batch.take(order)
        self.memory = memory
        self.columns = ordered.columns
        self.time: Floats = ordered.time
        self.slots = slots[order]
        self.shape = count, len(memory.slots)
        self.cells = windows[order] * self.shape[1] + self.slots  # into a flattened plane

    def gauge(self, name: str) -> Floats:
        values = np.full(len(self.time), np.nan)
        for source, column in self.columns.items():
            if source.name == name:
                np.copyto(values, column.values, where=column.known)
        return values

    def before(self, where: Mask, owner: str, **arrays: NDArray[Any]) -> list[NDArray[Any]]:
        """For each row, the arrays' values at the series' latest earlier row `where` holds.

        That row may be in a past batch: the values are remembered under the owner's and arrays' names.
        """
        first, last = self._bounds
        latest = np.maximum.accumulate(np.where(where, np.arange(len(where)), -1))
        earlier = np.append(-1, latest[:-1])
        here = np.flatnonzero(earlier >= first)
        newest = latest[last][latest[last] >= first[last]]
        found = []
        for name, values in arrays.items():
            remembered = self.memory.of(owner, name, dtype=values.dtype)
            found.append(remembered[self.slots])
            found[-1][here] = values[earlier[here]]
            remembered[self.slots[newest]] = values[newest]
        return found

    def total(self, where: Mask, values: Floats) -> Floats:
        """The sum for each window and series."""
        cells = self.shape[0] * self.shape[1]
        return np.bincount(self.cells, np.where(where, values, 0), cells).reshape(self.shape)

    def latest(self) -> Floats:
        """The time of the last reading in each window and series."""
        found = np.full(self.shape, np.nan)
        np.fmax.at(found.reshape(-1), self.cells, self.time)
        return found

    @cached_property
    def _bounds(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The first row of each row's series, and the last row of each series."""
        starts = np.flatnonzero(np.diff(self.slots, prepend=-1))
        ends = np.append(starts, len(self.slots))[1:]
        return np.repeat(starts, ends - starts), ends - 1
