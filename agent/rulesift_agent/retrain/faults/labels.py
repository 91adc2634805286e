"""Labels as marks on windows, and which of them are held out from training."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from rulesift_agent.core.counters.sheet import Sheet
from rulesift_agent.core.history import Label
from rulesift_agent.core.readings import Series

HELD_OUT = 1 / 4  # of the time, and of each label's occurrences


def within(labels: Iterable[Label], spans: Mapping[Series, tuple[float, float]]) -> list[Label]:
    """The labels for which there are readings."""
    places: dict[Series, list[tuple[float, float]]] = defaultdict(list)
    for series, span in spans.items():
        for place in {series, Series(series.device)}:
            places[place].append(span)
    return sorted(
        label
        for label in set(labels)
        if any(label.start <= last and label.end > first for first, last in places[label_place(label)])
    )


def label_place(label: Label) -> Series:
    return Series(label.device, label.interface)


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


def latest_occurrences(faults: Sequence[Label]) -> set[Label]:
    """The spans to hold out. A label that has occurred only once has none to spare."""
    held: set[Label] = set()
    for name in {fault.label for fault in faults}:
        groups = occurrences(fault for fault in faults if fault.label == name)
        held.update(*groups[max(1, len(groups) - math.ceil(HELD_OUT * len(groups))) :])
    return held


class Marks:
    """Finds the windows of a sheet that labels cover, by the time of their readings."""

    def __init__(self, labels: Iterable[Label], window: float) -> None:
        self._window = window
        # The narrowest label comes last, and so has the last word.
        self._labels = sorted(
            labels, key=lambda label: (bool(label.interface), label.start - label.end, label)
        )
        self._starts = np.array([label.start for label in self._labels]) // window
        self._ends = np.array([label.end for label in self._labels]) // window + 1

    def on(self, sheet: Sheet) -> Iterator[tuple[Label, NDArray[np.intp], NDArray[np.intp]]]:
        """Each label, with the rows and slots of the windows that it covers."""
        first, length, _ = sheet.span
        near = np.flatnonzero((self._starts < first + length) & (self._ends > first))
        slots: dict[Series, list[int]] = defaultdict(list)
        for slot, series in enumerate(sheet.series if len(near) else ()):
            for place in {series, Series(series.device)}:
                slots[place].append(slot)
        for index in near:
            label = self._labels[index]
            if found := slots.get(label_place(label)):
                top, bottom = max(int(self._starts[index]) - first, 0), int(self._ends[index]) - first
                time = sheet.time[top:bottom, found]
                rows, columns = np.nonzero((time >= label.start) & (time < label.end))
                yield label, rows + top, np.array(found)[columns]

    def cover(self, sheet: Sheet) -> NDArray[np.bool_]:
        covered = np.zeros(sheet.time.shape, bool)
        for _, rows, slots in self.on(sheet):
            covered[rows, slots] = True
        return covered
