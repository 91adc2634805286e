"""Rows ordered by series and time, where "the previous reading" is one vectorised step."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulesift_agent.core.counters.batch import Batch
from rulesift_agent.core.counters.memory import Floats, Mask, Memory


class Rows:
    """The rows of some consecutive windows, each series' rows together and in order."""

    def __init__(
        self, batch: Batch, slots: NDArray[np.intp], windows: NDArray[np.intp], shape: tuple[int, int]
    ) -> None:
        """Each row comes with its series' slot and its window: its place in a plane of that shape."""
        order = np.argsort(slots, kind="stable")
        self.batch = batch.take(order) if (np.diff(slots) < 0).any() else batch
        self.time: Floats = self.batch.time
        self.slots = slots[order]
        self.shape = shape
        self.cells = windows[order] * shape[1] + self.slots  # in a flattened plane

    def gauge(self, name: str) -> Floats:
        if (name, "gauge") not in self.batch.sources:
            return np.full(len(self.time), np.nan)
        return np.asarray(self.batch.rest[self.batch.sources.index((name, "gauge"))])

    def total(self, values: Floats) -> Floats:
        """The sum for each window and series."""
        totals = np.bincount(self.cells, values, self.shape[0] * self.shape[1])
        return totals.astype(float, copy=False).reshape(self.shape)

    def latest(self, where: Mask | slice = slice(None)) -> Floats:
        """The time of the last such row in each window and series."""
        found = np.full(self.shape, np.nan)
        np.fmax.at(found.reshape(-1), self.cells[where], self.time[where])
        return found


class Trail:
    """The rows once for each lane of a memory, which carries each series on from one batch to the next."""

    def __init__(self, rows: Rows, memory: Memory) -> None:
        lanes = np.arange(len(memory.lanes))
        self.time = np.tile(rows.time, len(lanes))
        self._memory = memory
        self._slots = (lanes[:, None] * rows.shape[1] + rows.slots).ravel()
        self._starts = np.flatnonzero(np.diff(self._slots, prepend=-1))
        self._ends = np.append(self._starts, len(self._slots))[1:]
        self._start_of_row = np.repeat(self._starts, self._ends - self._starts)

    def before(self, where: Mask, **arrays: NDArray[Any]) -> list[NDArray[Any]]:
        """For each row, the arrays' values at its series' latest earlier row `where` holds.

        That row may be in a past batch: the values are remembered under the arrays' names.
        """
        here = source = newest = np.empty(0, np.intp)
        if where.any():
            latest = np.maximum.accumulate(np.where(where, np.arange(len(where)), -1))
            here = np.flatnonzero(latest[:-1] >= self._start_of_row[1:])
            here, source, newest = here + 1, latest[here], latest[self._ends - 1]
            newest = newest[newest >= self._starts]
        found = []
        for name, values in arrays.items():
            remembered = self._memory.of(name, dtype=values.dtype)
            found.append(remembered[self._slots])
            found[-1][here] = values[source]
            remembered[self._slots[newest]] = values[newest]
        return found
