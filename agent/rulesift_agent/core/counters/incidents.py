"""From matching windows to incidents.

In each window the most precise matching rule speaks for a series. A series has at most one open incident
for each label, which lasts until HOLD_WINDOWS have passed without a match. While it lasts, no less precise
rule opens another: the ragged edges of a fault are not news.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from rulesift_agent.core.counters.sheet import Sheet
from rulesift_agent.core.readings import Series
from rulesift_agent.core.results import Incident
from rulesift_rules.anomaly import NOVEL, AnomalyRule
from rulesift_rules.matching import HOLD_WINDOWS, matches

NO_RULE = -1


class Run(NamedTuple):
    """Windows [first, end) of one series in which one rule speaks."""

    slot: int
    first: int
    end: int
    rank: int


def speakers(rules: Sequence[AnomalyRule], sheet: Sheet) -> NDArray[np.int32]:
    """For each window and series, the index of the first rule that matches."""
    found = np.full(sheet.time.shape, NO_RULE, np.int32)
    for rank, rule in reversed(list(enumerate(rules))):
        own = [plane for c in rule.conditions if (plane := sheet.own(c.feature)) is not None]
        if own and (hit := matches(rule, sheet.feature)).any():
            # A rule on device scalars alone is about the device, not about each of its ports.
            found[hit & ~np.isnan(own).all(axis=0)] = rank
    return found


def runs(speaking: NDArray[np.int32], first: int) -> Iterator[Run]:
    """Series by series, oldest first."""
    slots, rows = np.nonzero(speaking.T != NO_RULE)
    ranks = speaking[rows, slots]
    starts = np.ones(len(rows), bool)
    starts[1:] = (np.diff(slots) != 0) | (np.diff(rows) != 1) | (np.diff(ranks) != 0)
    columns = slots[starts], rows[starts] + first, rows[np.roll(starts, -1)] + first + 1, ranks[starts]
    return map(Run, *(column.tolist() for column in columns))


class Ongoing(Struct, array_like=True):
    incident: Incident
    end: int  # the window after its last match


class Tracker(Struct):
    window: float
    opened: int = 0
    ongoing: dict[Series, list[Ongoing]] = {}

    def track(self, rules: Sequence[AnomalyRule], sheets: Iterable[Sheet]) -> list[Incident]:
        """The incidents that opened or grew in one span. The rules are in order of precedence."""
        ranks = {rule.id: rank for rank, rule in enumerate(rules)}
        touched: dict[int, Ongoing] = {}
        for sheet in sheets:
            for run in runs(speakers(rules, sheet), sheet.span.first):
                if ongoing := self._follow(run, rules[run.rank], ranks, sheet):
                    touched[id(ongoing)] = ongoing
        new = (ongoing for ongoing in touched.values() if not ongoing.incident.id)
        for ongoing in sorted(new, key=lambda o: (o.incident.start, o.incident.device, o.incident.interface)):
            self.opened += 1
            ongoing.incident = replace(ongoing.incident, id=self.opened)
        return [ongoing.incident for ongoing in touched.values()]

    def expire(self, closed: float, labels: Iterable[str]) -> list[Incident]:
        """Close the incidents whose hold has run out before window `closed`, or whose label has no rule."""
        running, ended = set(labels), []
        for series, found in list(self.ongoing.items()):
            over = [o for o in found if o.end + HOLD_WINDOWS < closed or o.incident.label not in running]
            if over:
                ended += [replace(ongoing.incident, open=False) for ongoing in over]
                gone = set(map(id, over))
                found[:] = [ongoing for ongoing in found if id(ongoing) not in gone]
                if not found:
                    del self.ongoing[series]
        return ended

    def _follow(self, run: Run, rule: AnomalyRule, ranks: dict[str, int], sheet: Sheet) -> Ongoing | None:
        series, first = sheet.series[run.slot], run.first
        held = [o for o in self.ongoing.get(series, ()) if o.end + HOLD_WINDOWS >= first]
        for ongoing in held:
            if ongoing.incident.label == rule.label:
                # After a retrain, the label's new rule takes the incident over.
                cause = {} if ongoing.incident.rule in ranks else _cause(rule, sheet, first, run.slot)
                ongoing.incident = replace(ongoing.incident, end=run.end * self.window, **cause)
                ongoing.end = run.end
                return ongoing
            if ranks.get(ongoing.incident.rule, len(ranks)) < run.rank:
                first = max(first, ongoing.end + HOLD_WINDOWS + 1)
        if first >= run.end:
            return None
        incident = Incident(
            id=0,
            start=first * self.window,
            end=run.end * self.window,
            open=True,
            device=series.device,
            interface=series.interface,
            label=rule.label,
            **_cause(rule, sheet, first, run.slot),
        )
        self.ongoing.setdefault(series, []).append(ongoing := Ongoing(incident, run.end))
        return ongoing


def _cause(rule: AnomalyRule, sheet: Sheet, window: int, slot: int) -> dict[str, Any]:
    row = window - sheet.span.first
    return {
        "rule": rule.id,
        "when": rule.when,
        "values": {c.feature: float(sheet.feature(c.feature)[row, slot]) for c in rule.conditions},
        "moved": sheet.moved(row, slot) if rule.label == NOVEL else {},
    }
