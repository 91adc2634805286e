"""Collects readings, and turns each window into features once the clock has passed it.

Devices and ports have different columns, so each kind has a table of its own. A window's features depend
on the readings alone, not on how they were cut into blocks or on how many windows close at once.
"""

import math
from collections.abc import Iterator
from typing import Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rulesift_agent.core.counters.batch import Batch
from rulesift_agent.core.counters.memory import CELLS, Floats
from rulesift_agent.core.counters.novelty import DEVICE_MARGIN, PORT_MARGIN
from rulesift_agent.core.counters.rates import longest_gap
from rulesift_agent.core.counters.rows import Rows
from rulesift_agent.core.counters.sheet import Sheet
from rulesift_agent.core.counters.table import Table
from rulesift_agent.core.counters.trailing import Span
from rulesift_agent.core.readings import Readings, Series

_GRACE = 5.0  # seconds that a window waits for polls under way, but never longer than one window
_LONGEST_IDLE = 200  # windows without readings that are cheaper to work through than to skip


class _Due:
    """Rows by the number of their window."""

    def __init__(self, batch: Batch, numbers: Floats) -> None:
        self.batch = batch
        self._order = np.argsort(numbers, kind="stable")
        self.numbers = numbers[self._order]

    def within(self, first: float, end: float) -> tuple[Batch, NDArray[np.intp]]:
        """The rows of these windows, and how far after the first each one's window is."""
        rows = slice(*self.numbers.searchsorted([first, end]))
        return self.batch.take(self._order[rows]), (self.numbers[rows] - first).astype(np.intp)


class Windower(Struct):
    window: float
    devices: Table
    ports: Table
    closed: int | None = None  # every window before this one is closed
    done: int | None = None  # the end of the last span that held readings
    waiting: list[tuple[Batch, Batch]] = []  # the rows of devices, and of ports

    @classmethod
    def new(cls, window: float, ranges: bool = True) -> Self:
        """Without `ranges` there are no novelty or deviation features, which are much of the work."""
        return cls(window, Table(window, ranges, DEVICE_MARGIN), Table(window, ranges, PORT_MARGIN))

    def add(self, readings: Readings) -> None:
        batch = Batch.of(readings)
        is_port = np.array([bool(series.interface) for series in batch.series], bool)[batch.row_series]
        self.waiting.append((batch.where(~is_port), batch.where(is_port)))

    def tidy(self) -> None:
        """Join the waiting polls, which changes no result."""
        if self.waiting:
            devices, ports = map(Batch.join, zip(*self.waiting, strict=True))
            self.waiting = [(devices, ports)]

    def first_open(self, now: float) -> int:
        return math.floor((now - min(_GRACE, self.window)) / self.window)

    def rewind(self, now: float) -> bool:
        """Whether the clock was set back past closed windows. Baselines carry on; no rate spans the step."""
        if self.closed is None or self.first_open(now) >= self.closed - 1:
            return False
        self.closed = self.done = self.first_open(now)
        self.waiting = [(d.where(d.time <= now), p.where(p.time <= now)) for d, p in self.waiting]
        self.devices.forget_readings()
        self.ports.forget_readings()
        return True

    def close(self, now: float) -> Iterator[tuple[Sheet, Sheet]]:
        """The devices' and the ports' features in every window that has now ended, oldest first."""
        was_open, limit = self.closed, self.first_open(now)
        if was_open is not None and limit <= was_open:
            return
        self.closed = limit
        if not self.waiting:
            return
        self.tidy()
        devices, ports = (self._due(batch, was_open) for batch in self.waiting[0])
        later = devices.within(limit, math.inf)[0], ports.within(limit, math.inf)[0]
        self.waiting = [later] if any(batch.series for batch in later) else []
        for span in self._spans(devices, ports, limit):
            with np.errstate(all="ignore"):
                sheets = self._sheets(span, devices, ports)
            yield sheets

    def _due(self, batch: Batch, was_open: int | None) -> _Due:
        """A slow poll counts in the oldest window still open; a far older row counts in none."""
        numbers = np.floor(batch.time / self.window)
        if was_open is not None:
            recent = batch.time >= was_open * self.window - longest_gap(self.window)
            numbers = np.where(recent, np.maximum(numbers, was_open), np.nan)
        return _Due(batch, numbers)

    def _spans(self, devices: _Due, ports: _Due, limit: int) -> Iterator[Span]:
        """Runs of windows of bounded size, which pass over the stretches with no readings."""
        numbers = np.concatenate([devices.numbers, ports.numbers])
        filled = np.unique(numbers[numbers < limit]).astype(int)
        arriving = len({*devices.batch.series, *ports.batch.series}) if len(filled) > 1 else 1
        for stretch in np.split(filled, np.flatnonzero(np.diff(filled) > _LONGEST_IDLE) + 1):
            yield from self._cut(stretch, arriving)

    def _cut(self, filled: NDArray[np.int64], arriving: int) -> Iterator[Span]:
        while len(filled):
            first = int(filled[0])
            self.devices.drop_vanished(first)
            self.ports.drop_vanished(first)
            width = max(arriving, len(self.devices.slots) + len(self.ports.slots))
            count = filled.searchsorted(first + max(CELLS // width, 1))
            skipped = 0 if self.done is None else first - self.done
            self.done, filled = int(filled[count - 1]) + 1, filled[count:]
            yield Span(first, self.done - first, skipped)

    def _sheets(self, span: Span, due_devices: _Due, due_ports: _Due) -> tuple[Sheet, Sheet]:
        port_rows = _rows(self.ports, span, due_ports)
        names: dict[str, int] = {}
        device_of = [names.setdefault(series.device, len(names)) for series in self.ports.slots]
        parents = self.devices.admit(map(Series, names), span)[device_of]
        device_rows = _rows(self.devices, span, due_devices)
        breaks = self.devices.breaks(device_rows)
        devices = self.devices.sheet(span, device_rows, breaks)
        ports = self.ports.sheet(span, port_rows, np.fmax(self.ports.breaks(port_rows), breaks[:, parents]))
        ports.devices = devices, parents
        return devices, ports


def _rows(table: Table, span: Span, due: _Due) -> Rows:
    batch, windows = due.within(span.first, span.end)
    slots = table.admit(batch.series, span)[batch.row_series]
    return Rows(batch, slots, windows, (span.length, len(table.slots)))
