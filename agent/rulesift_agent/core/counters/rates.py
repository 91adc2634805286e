"""From rows of readings to one value for each quantity, window and series."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from rulesift_agent.core.counters import mib
from rulesift_agent.core.counters.batch import COUNTING, Source
from rulesift_agent.core.counters.memory import Bank, Floats, Mask, Plane
from rulesift_agent.core.counters.rises import WRAP, Counters, Rise, rise
from rulesift_agent.core.counters.rows import Rows, Trail
from rulesift_rules.features import PACKETS
from rulesift_rules.variables import BOOKKEEPING

_GAP_WINDOWS, _GAP_SECONDS = 5.5, 90  # a reading older than both is too old to subtract
_LARGEST_FRAME = 9216
_OVER_SPEED = 10  # times both the line speed and the previous rate: a glitch, not a wrongly declared speed

RESET = "a counter fell although the device did not restart, which gives no rate"
CACHED = "the device caches its counters, so rates are taken between its refreshes"
TOO_FAST = "a 32-bit counter may wrap twice between polls, which gives no rate; poll more often"
OVER_SPEED = "traffic is above the declared speed, so utilisation is above 1"


def longest_gap(window: float) -> float:
    return max(_GAP_WINDOWS * window, _GAP_SECONDS)


class Rates:
    """Counters per second, and the mean of gauges. Two readings in one window merge."""

    def __init__(self, rows: Rows, bank: Bank, breaks: Floats, window: float, number: int) -> None:
        """`number` is that of the last window."""
        self._rows = rows
        self.oddities: dict[str, Mask] = defaultdict(lambda: np.zeros(len(rows.time), bool))
        """The rows that show each."""
        oldest = np.fmax(breaks.reshape(-1)[rows.cells], rows.time - longest_gap(window))
        counted = dict(self._counters(bank, oldest, window, number))
        rises: dict[str, dict[Source, Rise]] = defaultdict(dict)
        for source, found in sorted((counted | dict(self._gauges())).items(), key=_widest_first):
            rises[mib.quantity(source[0])][source] = found
        speed = self._speed()
        for way in "In", "Out":
            packets = [_best(rises[name].values())[0] for name in PACKETS[f"if{way}Pkts"] if name in rises]
            for source in rises.get(f"if{way}Octets", {}).keys() & counted.keys():
                self._check_octets(source, counted[source], speed, packets)
        self.planes = {name: self._plane(*_best(sources.values())) for name, sources in rises.items()}
        if not np.isnan(speed).all():
            self.planes["ifSpeed"] = self._plane(speed, np.ones_like(speed))

    def _counters(self, bank: Bank, oldest: Floats, window: float, number: int) -> list[tuple[Source, Rise]]:
        batch, count = self._rows.batch, len(oldest)
        places = {" ".join(source): n for n, source in enumerate(batch.sources) if source[1] in COUNTING}
        bank.use(places, number)
        rises: list[tuple[Source, Rise]] = []
        for memory in bank.memories(count) if places else ():
            place = np.array([places.get(lane, -1) for lane in memory.lanes])
            counters = Counters(
                whole=batch.whole[place].ravel(),
                rest=np.where(place[:, None] < 0, np.nan, batch.rest[place]).ravel(),
                wraps=np.repeat([lane.endswith("counter32") for lane in memory.lanes], count),
                oldest=np.tile(oldest, len(place)),
            )
            found = rise(Trail(self._rows, memory), counters, window)
            lanes = Rise._make(part.reshape(-1, count) for part in found)
            self.oddities[RESET] |= lanes.reset.any(axis=0)
            self.oddities[CACHED] |= (lanes.cached & (lanes.amount > 1e6)).any(axis=0)
            rises += [
                (batch.sources[n], Rise(*lane)) for n, *lane in zip(place, *lanes, strict=True) if n >= 0
            ]
        for _, found in rises if self.oddities[RESET].any() else ():
            found.amount[found.fell & self.oddities[RESET]] = np.nan  # a wrap beside a reset is a reset too
        return rises

    def _gauges(self) -> Iterator[tuple[Source, Rise]]:
        """A gauge, or a ready-made rate, is what a counter would rise by in one second."""
        batch = self._rows.batch
        second, never = np.ones(len(batch.time)), np.zeros(len(batch.time), bool)
        for (name, kind), values in zip(batch.sources, batch.rest, strict=True):
            if kind not in COUNTING and name not in BOOKKEEPING:
                yield (name, kind), Rise(~np.isnan(values), values, second, values, never, never, never)

    def _speed(self) -> Floats:
        """In bit/s. A table may give ifSpeed as the device did, stuck at 2^32 on a fast port."""
        speed, high = self._rows.gauge("ifSpeed"), self._rows.gauge("ifHighSpeed")
        saturated = (speed >= WRAP - 2) & (speed < WRAP)
        speed = np.where((speed > 0) & ~saturated, speed, high * 1e6)
        return np.where((speed > 0) & (speed < 1e14), speed, np.nan)

    def _check_octets(self, source: Source, octets: Rise, speed: Floats, packets: list[Floats]) -> None:
        line = speed / 8 * octets.seconds
        octets.amount[octets.amount > _OVER_SPEED * np.maximum(line, octets.expected)] = np.nan
        self.oddities[OVER_SPEED] |= octets.amount > 1.5 * line
        if source[1] == "counter32":
            counted = np.isfinite(packets).any(axis=0)
            most = np.where(counted, np.minimum(line, np.nansum(packets, axis=0) * _LARGEST_FRAME), line)
            unsure = (octets.amount + WRAP <= most) | (octets.expected >= WRAP)
            self.oddities[TOO_FAST] |= unsure & octets.known
            octets.amount[unsure] = np.nan

    def _plane(self, amount: Floats, seconds: Floats) -> Plane:
        known = ~np.isnan(amount)
        totals = (self._rows.total(np.where(known, part, 0)) for part in (amount, seconds))
        plane: Plane = np.divide(*totals).astype(np.float32)
        plane[np.isinf(plane)] = np.nan
        return plane


def _widest_first(item: tuple[Source, Rise]) -> tuple[bool, Source]:
    return "HC" not in item[0][0], item[0]


def _best(sources: Iterable[Rise]) -> tuple[Floats, Floats]:
    """Row by row, the first source that was read, unless it stands still while the next one moves."""
    first, *others = sources
    known, amount, seconds = first.known, first.amount, first.seconds
    for other in others:
        better = other.known & (~known | ((amount == 0) & (other.amount != 0)))
        amount, seconds = np.where(better, other.amount, amount), np.where(better, other.seconds, seconds)
        known = known | other.known
    return amount, seconds
