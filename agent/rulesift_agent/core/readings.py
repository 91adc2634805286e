"""Counter readings, held by column so that work on them is vectorised."""

from collections.abc import Container, Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Kind = Literal["counter32", "counter", "rate", "gauge"]
"""A `counter32` may wrap; a falling `counter` was reset. A `rate` is a counter already given per second."""


class Series(NamedTuple):
    device: str
    interface: str = ""  # empty for the device as a whole

    def __str__(self) -> str:
        return f"{self.device} {self.interface}".strip()


class Column(Struct, frozen=True, array_like=True):
    kind: Kind
    values: NDArray[Any]  # uint64 for whole counters, which a float cannot hold exactly; else float64
    known: NDArray[np.bool_]  # where false, the value means nothing: missing is never zero


class Readings(Struct, frozen=True, array_like=True, tag="readings"):
    """Rows of one poll, or a block of a trace. The rows of each series are in time order.

    Columns go by their MIB names as read: `ifHCInOctets` and `ifInOctets` are two columns here, and
    become one quantity once they are rates.
    """

    series: list[Series]
    row_series: NDArray[np.int32]  # index into `series`
    time: NDArray[np.float64]
    columns: dict[str, Column]

    def take(self, rows: slice | NDArray[np.intp] | NDArray[np.bool_]) -> "Readings":
        columns = {name: Column(c.kind, c.values[rows], c.known[rows]) for name, c in self.columns.items()}
        return Readings(self.series, self.row_series[rows], self.time[rows], columns)

    def of_series(self, wanted: Container[Series]) -> "Readings":
        return self.take(np.array([series in wanted for series in self.series], bool)[self.row_series])

    def of_devices(self, devices: Iterable[str]) -> "Readings":
        wanted = set(devices)
        return self.of_series({series for series in self.series if series.device in wanted})
