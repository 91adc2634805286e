"""Collects readings, and turns each window into features once the clock has passed it.

Devices and ports have different columns, so each kind has a table of its own. A window's features depend
on the readings alone, not on how they were cut into blocks or on how many windows close at once.
"""

import math
from collections.abc import Iterator

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from rulesift_agent.core.counters import mib
from rulesift_agent.core.counters.breaks import latest_breaks
from rulesift_agent.core.counters.levels import levels
from rulesift_agent.core.counters.memory import Memory
from rulesift_agent.core.counters.novelty import novelty
from rulesift_agent.core.counters.rates import Rates, longest_gap
from rulesift_agent.core.counters.rows import Batch, Floats, Rows, join
from rulesift_agent.core.counters.sheet import Sheet
from rulesift_agent.core.counters.trailing import Span
from rulesift_agent.core.readings import Readings, Series
from rulesift_rules.features import BLOCK_WINDOWS, USUAL_BLOCKS

GRACE = 5.0  # seconds that a window waits for polls under way, but never longer than one window
REMEMBERED_WINDOWS = 2 * BLOCK_WINDOWS * USUAL_BLOCKS  # no feature looks further back

_CELLS = 1 << 16  # windows x series worked on at once, to stay in the processor's cache


class Table(Struct):
    memory: Memory = field(default_factory=Memory)
    quantities: dict[str, int] = {}  # and the last window that each was read in

    def sheet(self, span: Span, rows: Rows, rates: Rates) -> Sheet:
        planes = rates.planes()
        self.quantities |= dict.fromkeys(planes.keys() - mib.STATES, span.first + span.length)
        blank = np.full(rows.shape, np.nan, np.float32)
        found = {name: levels(self.memory, name, span, planes.get(name, blank)) for name in self.quantities}
        plain = {name: planes[name] for name in mib.STATES & planes.keys()} | novelty(
            self.memory, span, found
        )
        read = np.zeros(rows.shape, bool)
        for name in planes.keys() - {"ifSpeed"}:
            read |= ~np.isnan(planes[name])
        return Sheet(span, list(self.memory.slots), found, plain, np.where(read, rows.latest(), np.nan))

    def admit(self, series: list[Series], span: Span) -> NDArray[np.intp]:
        slots = self.memory.admit(series)
        self.memory.of("=table", "seen", dtype=np.float64)[slots] = span.first + span.length
        return slots

    def drop_vanished(self, window: int) -> None:
        """What has not been read for this long has nothing left in memory but blanks."""
        oldest = window - REMEMBERED_WINDOWS
        if not (alive := self.memory.of("=table", "seen", dtype=np.float64) >= oldest).all():
            self.memory.keep(alive)
        self.memory.forget(name for name, seen in self.quantities.items() if seen < oldest)
        self.quantities = {name: seen for name, seen in self.quantities.items() if seen >= oldest}


class Windower(Struct):
    window: float
    closed: int | None = None  # every window before this one is closed
    done: int | None = None  # the end of the last span that held readings
    fresh: list[Readings] = []
    waiting: list[tuple[Batch, Batch]] = []  # the rows of devices, and of ports
    devices: Table = field(default_factory=Table)
    ports: Table = field(default_factory=Table)
    told: set[tuple[str, str]] = set()

    def add(self, readings: Readings) -> None:
        self.fresh.append(readings)

    def last_closed(self, now: float) -> int:
        return math.floor((now - min(GRACE, self.window)) / self.window)

    def close(self, now: float) -> Iterator[tuple[Sheet, Sheet]]:
        """The devices' and the ports' features in every window that has now ended, oldest first."""
        self._gather()
        late, limit = self.closed, self.last_closed(now)
        if late is not None and limit <= late:
            return
        self.closed = limit
        if not self.waiting:
            return
        batches = [join(parts) for parts in zip(*self.waiting, strict=True)]
        numbers = [self._numbers(batch.time, late) for batch in batches]
        devices, ports = (_compact(batch.take(n >= limit)) for batch, n in zip(batches, numbers, strict=True))
        self.waiting = [(devices, ports)] if len(devices.time) or len(ports.time) else []
        yield from self._sheets(batches, numbers, limit)

    def rewind(self, now: float) -> bool:
        """Whether the clock was set back past closed windows. Baselines carry on; no rate spans the step."""
        if self.closed is None or self.last_closed(now) >= self.closed - 1:
            return False
        self.closed = self.done = self.last_closed(now)
        self._gather()
        self.waiting = [(d.take(d.time <= now), p.take(p.time <= now)) for d, p in self.waiting]
        for table in self.devices, self.ports:
            table.memory.forget({owner for owner, _ in table.memory.arrays} - {*table.quantities, *_KEPT})
        return True

    def _gather(self) -> None:
        """Join the latest polls at every tick, so that little is left to do when the window closes."""
        if self.fresh:
            batch, self.fresh = join(self.fresh), []
            is_port = np.array([bool(series.interface) for series in batch.series], bool)[batch.row_series]
            self.waiting.append((_compact(batch.take(~is_port)), _compact(batch.take(is_port))))

    def _numbers(self, time: Floats, late: int | None) -> Floats:
        """Each row's window. A slow poll counts in the oldest one still open; a far older row in none."""
        numbers = np.floor(time / self.window)
        if late is None:
            return numbers
        return np.where(
            time < late * self.window - longest_gap(self.window), np.nan, np.maximum(numbers, late)
        )

    def _sheets(
        self, batches: list[Batch], numbers: list[Floats], limit: int
    ) -> Iterator[tuple[Sheet, Sheet]]:
        orders = [np.argsort(n, kind="stable") for n in numbers]
        ordered = [n[order] for n, order in zip(numbers, orders, strict=True)]
        filled = np.unique(np.concatenate([np.unique(n[n < limit]) for n in ordered])).astype(int)
        arriving = len({series for batch in batches for series in batch.series}) if len(filled) > 1 else 1
        while len(filled):
            first = int(filled[0])
            for table in self.devices, self.ports:
                table.drop_vanished(first)
            width = max(arriving, len(self.devices.memory.slots) + len(self.ports.memory.slots))
            taken = np.searchsorted(filled, first + max(_CELLS // width, 1))
            end, filled = int(filled[taken - 1]) + 1, filled[taken:]
            span = Span(first, end - first, 0 if self.done is None else first - self.done)
            self.done = end
            picks = [
                order[slice(*n.searchsorted([first, end]))] for n, order in zip(ordered, orders, strict=True)
            ]
            parts = [(_compact(b.take(p)), n[p]) for b, n, p in zip(batches, numbers, picks, strict=True)]
            with np.errstate(all="ignore"):
                sheets = self._work(span, *parts)
            yield sheets

    def _work(self, span: Span, *parts: tuple[Batch, Floats]) -> tuple[Sheet, Sheet]:
        (device_batch, _), (port_batch, _) = parts
        port_slots = self.ports.admit(port_batch.series, span)
        names = [series.device for series in self.ports.memory.slots]
        parents = dict.fromkeys(names, 0)
        parents |= zip(parents, self.devices.memory.admit(map(Series, parents)).tolist(), strict=True)
        parent = np.array([parents[name] for name in names], np.intp)
        device_slots = self.devices.admit(device_batch.series, span)
        device_rows, port_rows = (
            Rows(batch, slots[batch.row_series], (n - span.first).astype(np.intp), span.length, table.memory)
            for (batch, n), slots, table in zip(
                parts, (device_slots, port_slots), (self.devices, self.ports), strict=True
            )
        )
        device_breaks = latest_breaks(device_rows)
        port_breaks = np.fmax(latest_breaks(port_rows), device_breaks[:, parent])
        devices = self.devices.sheet(
            span, device_rows, Rates(device_rows, device_breaks, self.window, self.told)
        )
        ports = self.ports.sheet(span, port_rows, Rates(port_rows, port_breaks, self.window, self.told))
        ports.devices = devices, parent
        return devices, ports


_KEPT = ("=table", "=novelty_range", "=novelty_jump")


def _compact(batch: Batch) -> Batch:
    used = np.bincount(batch.row_series, minlength=len(batch.series)) > 0
    series = [batch.series[index] for index in np.flatnonzero(used).tolist()]
    return Batch(series, (np.cumsum(used) - 1)[batch.row_series], batch.time, batch.columns)
