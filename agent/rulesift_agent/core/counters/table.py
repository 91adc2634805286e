"""One kind of series, devices or ports, with all that is remembered of them."""

import logging
from collections.abc import Iterable

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from rulesift_agent.core.counters.breaks import latest_breaks
from rulesift_agent.core.counters.levels import Levels, levels
from rulesift_agent.core.counters.memory import Bank, Floats, Memory
from rulesift_agent.core.counters.novelty import Margin, novelty, remembered_windows
from rulesift_agent.core.counters.rates import Rates
from rulesift_agent.core.counters.rows import Rows
from rulesift_agent.core.counters.sheet import Sheet
from rulesift_agent.core.counters.trailing import Span
from rulesift_agent.core.readings import Series
from rulesift_rules.text import printable
from rulesift_rules.variables import STATES

log = logging.getLogger(__name__)


class Table(Struct):
    window: float
    ranges: bool
    margin: Margin
    slots: dict[Series, int] = {}  # in slot order
    banks: dict[str, Bank] = {}
    told: set[tuple[str, str]] = set()  # the devices and oddities that the log has named

    def admit(self, series: Iterable[Series], span: Span) -> NDArray[np.intp]:
        """The slot of each series, which is a new one if it had none."""
        slots = self.slots
        found = np.array([slots.setdefault(one, len(slots)) for one in series], np.intp)
        for bank in self.banks.values():
            bank.widen(len(slots))
        self._seen()[found] = span.end
        return found

    def drop_vanished(self, now: int) -> None:
        """What has not been read for as long as any feature looks back has only blanks left in memory."""
        oldest = now - remembered_windows(self.window)
        if not (alive := self._seen() >= oldest).all():
            kept = (series for series, keep in zip(self.slots, alive, strict=True) if keep)
            self.slots = {series: slot for slot, series in enumerate(kept)}
            devices = {series.device for series in self.slots}
            self.told = {told for told in self.told if told[0] in devices}
            for bank in self.banks.values():
                bank.keep_series(alive)
        for name in "counters", "levels":
            self._bank(name).drop_lanes(unused_since=oldest)

    def forget_readings(self) -> None:
        for name in "counters", "breaks":
            self.banks.pop(name, None)

    def breaks(self, rows: Rows) -> Floats:
        return latest_breaks(rows, self._memory("breaks"))

    def sheet(self, span: Span, rows: Rows, breaks: Floats) -> Sheet:
        rates = Rates(rows, self._bank("counters"), breaks, self.window, span.end)
        series, time, planes = list(self.slots), rows.latest(), rates.planes
        for oddity, odd in rates.oddities.items():
            self._tell(oddity, [series[slot] for slot in np.unique(rows.slots[odd]).tolist()])
        read = np.zeros(rows.shape, bool)
        for name in planes.keys() - {"ifSpeed"}:
            read |= ~np.isnan(planes[name])
        groups = list(levels(self._bank("levels"), span, planes, ~np.isnan(time), self.window, self.ranges))
        by_name = {
            name: Levels._make(level[:, lane] for level in found)
            for names, found in groups
            for lane, name in enumerate(names)
        }
        plain = {name: planes[name] for name in STATES & planes.keys()}
        if self.ranges:
            strayed = [found for _, found in groups]
            plain |= novelty(self._memory("series"), span, strayed, read, self.window, self.margin)
        return Sheet(span, series, by_name, plain, np.where(read, time, np.nan))

    def _tell(self, oddity: str, odd: list[Series]) -> None:
        for series in odd:
            if (series.device, oddity) not in self.told:
                self.told.add((series.device, oddity))
                log.info("%s: %s", printable(str(series)), oddity)

    def _seen(self) -> Floats:
        return self._memory("series").of("seen", dtype=np.float64)

    def _bank(self, name: str) -> Bank:
        return self.banks.setdefault(name, Bank(len(self.slots)))

    def _memory(self, name: str) -> Memory:
        """Of a bank that has one lane, for the series as a whole."""
        self._bank(name).use([""], 0)
        return Memory(self.banks[name], 0, [""])
