"""Labels as marks on windows."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from rulesift_agent.core.counters.sheet import Sheet
from rulesift_agent.core.history import Label
from rulesift_agent.core.readings import Series


def with_readings(labels: Iterable[Label], spans: Mapping[Series, tuple[float, float]]) -> list[Label]:
    times, slots = list(spans.values()), _slots(spans)
    return sorted(
        label
        for label in set(labels)
        if any(label.start <= times[slot][1] and label.end > times[slot][0] for slot in slots[label.series])
    )


def occurrences(labels: Iterable[Label]) -> list[list[Label]]:
    """Spans that overlap in time, on whatever ports, are one occurrence of a fault. Oldest first."""
    groups: list[list[Label]] = []
    reached = -math.inf
    for label in sorted(labels):
        if label.start >= reached:
            groups.append([])
        groups[-1].append(label)
        reached = max(reached, label.end)
    return groups


class Marks:
    """Finds the windows that labels cover, by the time of their readings."""

    def __init__(self, labels: Iterable[Label], window: float) -> None:
        self._labels = sorted(labels, key=lambda x: (bool(x.interface), x.start - x.end, x))
        self._firsts = np.array([label.start for label in self._labels]) // window
        self._ends = np.array([label.end for label in self._labels]) // window + 1

    def on(self, sheet: Sheet) -> Iterator[tuple[Label, tuple[NDArray[np.intp], NDArray[np.intp]]]]:
        """Each label with its cells of the sheet. The narrowest comes last, to have the last word."""
        span = sheet.span
        near = np.flatnonzero((self._firsts < span.end) & (self._ends > span.first))
        slots = _slots(sheet.series if len(near) else ())
        for index in near:
            label = self._labels[index]
            if found := slots[label.series]:
                top = max(int(self._firsts[index]) - span.first, 0)
                time = sheet.time[top : int(self._ends[index]) - span.first, found]
                rows, columns = np.nonzero((time >= label.start) & (time < label.end))
                yield label, (rows + top, np.array(found)[columns])


def _slots(series: Iterable[Series]) -> defaultdict[Series, list[int]]:
    """The positions of the series in each place that a label can name. A device includes its ports."""
    slots = defaultdict(list)
    for slot, one in enumerate(series):
        for place in {one, Series(one.device)}:
            slots[place].append(slot)
    return slots
