"""The time axis that every chart shares. Places are percentages, so a chart fits any width of page."""

import math
from typing import NamedTuple

from rulesift_agent.sinks.report.wording import clock, utc
from rulesift_rules.times import DAY, HOUR, MINUTE

MAX_TICKS = 7

_STEPS = (
    *(1, 2, 5, 10, 15, 30),
    *(count * MINUTE for count in (1, 2, 5, 10, 15, 30)),
    *(count * HOUR for count in (1, 2, 4, 6, 12)),
    *(count * DAY for count in (1, 2, 7, 14)),
)


class Tick(NamedTuple):
    left: float
    text: str


class Stretch(NamedTuple):
    left: float
    width: float


class TimeAxis(NamedTuple):
    start: float
    end: float

    def place(self, time: float) -> float:
        """Times beyond the axis are placed at its ends."""
        share = (time - self.start) / (self.end - self.start or 1)
        return round(100 * min(max(share, 0), 1), 2)

    def stretches(self, spans: list[tuple[float, float]]) -> list[Stretch]:
        """The spans that touch the axis, joined where too close to tell apart: a few hundred at most."""
        joined: list[list[float]] = []
        for start, end in sorted(span for span in spans if span[0] <= self.end and span[1] > self.start):
            left = min(self.place(start), 99.8)
            right = max(self.place(end), left + 0.2)
            if joined and left <= joined[-1][1] + 0.2:
                joined[-1][1] = max(joined[-1][1], right)
            else:
                joined.append([left, right])
        return [Stretch(left, round(right - left, 2)) for left, right in joined]

    def ticks(self) -> list[Tick]:
        least = (self.end - self.start) / MAX_TICKS
        step = next((step for step in _STEPS if step >= least), math.ceil(least / DAY) * DAY)
        times = range(math.ceil(self.start / step) * step, math.ceil(self.end), step)
        return [Tick(self.place(time), _tick_text(time, step)) for time in times]


def _tick_text(time: float, step: int) -> str:
    if step > 31 * DAY:
        return f"{utc(time):%b %Y}"
    return f"{utc(time):%d %b}".lstrip("0") if time % DAY == 0 else clock(time, seconds=step < MINUTE)
