"""Turns a trace into the records that a daemon would have journaled while it happened."""

import heapq
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from rulesift_agent.core.readings import Readings
from rulesift_agent.core.records import Alarms, Record, Tick
from rulesift_agent.sources.traces.trace import Trace
from rulesift_rules.alarm import Alarm
from rulesift_rules.times import MINUTE


class Moment(NamedTuple):
    """What happens at one tick of the trace's clock."""

    time: float
    alarms: list[Alarm]
    positions: list[int]  # of the alarms in the input


def feed(trace: Trace, stops: Iterable[float], since: float) -> Iterator[tuple[list[Record], Moment]]:
    """Batches of records, each with the moment that it reaches. Alarms before `since` are left out.

    The clock ticks at each stop, and wherever alarms need it; between ticks, readings go in large blocks.
    """
    readings = _ReadingQueue(trace.readings())
    step = min(MINUTE, trace.window) if trace.series() else MINUTE
    last = Moment(trace.end + 2 * trace.window, [], [])  # closes the last window
    pauses = (Moment(stop, [], []) for stop in sorted(stops))
    moments = heapq.merge(pauses, _alarm_moments(trace, step, since), key=lambda moment: moment.time)
    for moment in itertools.chain(moments, [last]):
        for block in readings.before(moment.time):
            yield [block, Tick(reached := float(block.time[-1]))], Moment(reached, [], [])
        records: list[Record] = [Tick(moment.time)]
        if moment.alarms:
            records.append(Alarms("trace", moment.alarms))
        yield records, moment


def _alarm_moments(trace: Trace, step: float, since: float) -> Iterator[Moment]:
    for positions, alarms in trace.alarms_by_time():
        times = np.array([alarm.time for alarm in alarms])
        ticks = np.maximum(times // step * step, since)
        first = int(np.searchsorted(times, since))
        edges = [first, *(np.flatnonzero(np.diff(ticks[first:])) + first + 1), len(alarms)]
        for a, b in itertools.pairwise(edges):
            if a < b:
                yield Moment(float(ticks[a]), alarms[a:b], positions[a:b])


class _ReadingQueue:
    def __init__(self, blocks: Iterator[Readings]) -> None:
        self._blocks = (block for block in blocks if len(block.time))
        self._next = next(self._blocks, None)

    def before(self, time: float) -> Iterator[Readings]:
        while (block := self._next) is not None and block.time[0] < time:
            cut = int(np.searchsorted(block.time, time))
            self._next = block.take(slice(cut, None)) if cut < len(block.time) else next(self._blocks, None)
            yield block.take(slice(cut))
