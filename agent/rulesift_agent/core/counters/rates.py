"""From rows of readings to one value for each quantity, window and series."""

import logging
from collections import defaultdict

import numpy as np

from rulesift_agent.core.counters import mib
from rulesift_agent.core.counters.memory import Plane
from rulesift_agent.core.counters.rises import WRAP, Rise, rise
from rulesift_agent.core.counters.rows import Floats, Mask, Rows, Source
from rulesift_agent.core.readings import Column
from rulesift_rules.features import PACKETS
from rulesift_rules.text import printable

log = logging.getLogger(__name__)

_GAP_WINDOWS, _GAP_SECONDS = 5.5, 90  # a reading older than both is too old to subtract
_LARGEST_FRAME = 9216
_OVER_SPEED = 10  # times both the line speed and the previous rate: a glitch, not a wrongly declared speed
_SATURATED_SPEED = 2**32 - 2


def longest_gap(window: float) -> float:
    return max(_GAP_WINDOWS * window, _GAP_SECONDS)


def owner_of(source: Source) -> str:
    """What a column's memory is filed under. No quantity has `=` in its name."""
    return "=".join(source)


class Rates:
    def __init__(self, rows: Rows, breaks: Floats, window: float, told: set[tuple[str, str]]) -> None:
        """`told` holds the devices and oddities that the log has already named."""
        self._rows, self._window, self._told = rows, window, told
        self._oldest = np.fmax(breaks.reshape(-1)[rows.cells], rows.time - longest_gap(window))

    def planes(self) -> dict[str, Plane]:
        """Counters per second and the mean of gauges. Two readings in one window merge."""
        rises = self._rises()
        speed = self._speed()
        for way in ("In", "Out"):
            packets = [_best(rises[name])[0] for name in PACKETS[f"if{way}Pkts"] if name in rises]
            for source, octets in rises.get(f"if{way}Octets", {}).items():
                self._check_octets(source, octets, speed, packets)
        planes = {name: self._plane(*_best(sources)) for name, sources in rises.items()}
        if not np.isnan(speed).all():
            planes["ifSpeed"] = self._plane(speed, np.ones_like(speed))
        return planes

    def _rises(self) -> dict[str, dict[Source, Rise]]:
        """Each quantity's sources, the 64-bit one first."""
        rises: dict[str, dict[Source, Rise]] = defaultdict(dict)
        any_reset = np.zeros(len(self._oldest), bool)
        for source in sorted(self._rows.columns, key=lambda source: ("HC" not in source.name, source)):
            if source.name not in mib.BOOKKEEPING:
                found = rises[mib.quantity(source.name)][source] = self._rise(source)
                any_reset |= found.reset
        for sources in rises.values():
            for found in sources.values():
                found.amount[found.fell & any_reset] = np.nan  # a wrap beside a reset is a reset too
        return dict(rises)

    def _rise(self, source: Source) -> Rise:
        column = self._rows.columns[source]
        if source.kind in ("gauge", "rate"):
            return _level(column)
        found = rise(self._rows, owner_of(source), column, self._oldest, self._window)
        self._tell(found.reset, "a counter fell although the device did not restart; that gives no rate")
        self._tell(
            found.cached & (found.amount > 1e6),
            "the device caches its counters; rates are taken between its refreshes",
        )
        return found

    def _speed(self) -> Floats:
        """In bit/s. A table may give ifSpeed as the device did, stuck at 2^32 on a fast port."""
        speed, high = self._rows.gauge("ifSpeed"), self._rows.gauge("ifHighSpeed")
        saturated = (speed >= _SATURATED_SPEED) & (speed < 2**32)
        speed = np.where((speed > 0) & ~saturated, speed, high * 1e6)
        return np.where((speed > 0) & (speed < 1e14), speed, np.nan)

    def _check_octets(self, source: Source, octets: Rise, speed: Floats, packets: list[Floats]) -> None:
        if source.kind in ("gauge", "rate"):
            return
        line = speed / 8 * octets.seconds
        octets.amount[octets.amount > _OVER_SPEED * np.maximum(line, octets.expected)] = np.nan
        self._tell(
            octets.amount > 1.5 * line, "traffic is above the declared speed, so utilisation exceeds 1"
        )
        if source.kind == "counter32":
            carried = np.nansum(packets, axis=0) * _LARGEST_FRAME if packets else 0
            counted = np.isfinite(packets).any(axis=0)
            most = np.where(counted, np.minimum(line, carried), line)
            unsure = (octets.amount + WRAP <= most) | (octets.expected >= WRAP)
            octets.amount[unsure] = np.nan
            self._tell(unsure, "a 32-bit counter may wrap twice between polls and gives no rate; poll faster")

    def _plane(self, amount: Floats, seconds: Floats) -> Plane:
        known = ~np.isnan(amount)
        plane = (self._rows.total(known, amount) / self._rows.total(known, seconds)).astype(np.float32)
        plane[np.isinf(plane)] = np.nan
        return plane

    def _tell(self, where: Mask, oddity: str) -> None:
        if not where.any():
            return
        series = list(self._rows.memory.slots)
        for slot in np.unique(self._rows.slots[where]).tolist():
            if (series[slot].device, oddity) not in self._told:
                self._told.add((series[slot].device, oddity))
                log.info("%s: %s", printable(" ".join(series[slot]).strip()), oddity)


def _level(column: Column) -> Rise:
    """A gauge is what a counter would rise by in one second."""
    amount = np.where(column.known, column.values, np.nan)
    never = np.zeros(len(amount), bool)
    return Rise(column.known, amount, np.ones_like(amount), amount, never, never, never)


def _best(sources: dict[Source, Rise]) -> tuple[Floats, Floats]:
    """Row by row, the first source that was read, unless it stands still while the next one moves."""
    first, *others = sources.values()
    known, amount, seconds = first.known, first.amount, first.seconds
    for other in others:
        better = other.known & (~known | ((amount == 0) & (other.amount != 0)))
        amount, seconds = np.where(better, other.amount, amount), np.where(better, other.seconds, seconds)
        known = known | other.known
    return amount, seconds
