"""Readings as matrices, so that one operation covers every column."""

from collections.abc import Sequence
from itertools import compress
from typing import Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rulesift_agent.core.counters.memory import Mask
from rulesift_agent.core.readings import Kind, Readings, Series

COUNTING = ("counter32", "counter")

Source = tuple[str, Kind]
"""A column's identity: two devices may give one name as different things."""


class Batch(Struct, frozen=True, array_like=True):
    """A value is `whole + rest`. Counters keep their whole part apart, as a float would lose its units."""

    series: list[Series]
    row_series: np.ndarray
    time: np.ndarray
    sources: list[Source]
    whole: np.ndarray  # sources x rows, uint64
    rest: np.ndarray  # sources x rows, float64; NaN where the value is unknown

    @classmethod
    def of(cls, readings: Readings) -> Self:
        columns = list(readings.columns.values())
        shape = len(columns), len(readings.time)
        whole, rest = np.zeros(shape, np.uint64), np.zeros(shape)
        for index, column in enumerate(columns):
            if column.kind not in COUNTING:
                rest[index] = column.values
            elif column.values.dtype.kind != "f":
                whole[index] = column.values
            else:
                whole[index] = np.clip(np.nan_to_num(column.values), 0, 2.0**63)
                rest[index] = column.values - whole[index]
        known = np.array([column.known for column in columns], bool).reshape(shape)
        rest[~(known & np.isfinite(rest))] = np.nan
        sources = [(name, column.kind) for name, column in readings.columns.items()]
        return cls(readings.series, readings.row_series, readings.time, sources, whole, rest)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        sources: dict[Source, int] = {}
        places = [[sources.setdefault(source, len(sources)) for source in part.sources] for part in parts]
        time = np.concatenate([part.time for part in parts])
        shape = len(sources), len(time)
        whole, rest = np.zeros(shape, np.uint64), np.full(shape, np.nan)
        row_series = np.empty(len(time), np.intp)
        series: list[Series] = []
        rows = slice(0, 0)
        for part, place in zip(parts, places, strict=True):
            rows = slice(rows.stop, rows.stop + len(part.time))
            whole[place, rows], rest[place, rows] = part.whole, part.rest
            row_series[rows] = part.row_series + len(series)
            series += part.series
        return cls(series, row_series, time, list(sources), whole, rest)

    def take(self, rows: NDArray[np.intp]) -> "Batch":
        """These rows, without the series and the columns that none of them has."""
        row_series, rest = self.row_series[rows], self.rest.take(rows, axis=1)
        used = np.bincount(row_series, minlength=len(self.series)) > 0
        filled = ~np.isnan(rest).all(axis=1)
        columns = slice(None) if filled.all() else filled
        return Batch(
            list(compress(self.series, used.tolist())),
            (used.cumsum() - 1)[row_series],
            self.time[rows],
            list(compress(self.sources, filled.tolist())),
            self.whole[columns].take(rows, axis=1),
            rest[columns],
        )

    def where(self, rows: Mask) -> "Batch":
        return self.take(np.flatnonzero(rows))
