"""Incidents against labels: one lane for each name on each device."""

from collections import defaultdict
from typing import Literal, NamedTuple, get_args

from rulesift_agent.core.backtest import Backtest
from rulesift_agent.sinks.report.axis import Stretch, TimeAxis
from rulesift_rules.anomaly import NOVEL

MAX_LANES = 14

Mark = Literal["caught", "missed", "incident", "false"]
"""A labelled fault that was caught or missed; an incident, or a false one."""

_Spans = dict[Mark, list[tuple[float, float]]]


class Lane(NamedTuple):
    name: str
    device: str
    marks: dict[Mark, list[Stretch]]


def timeline(result: Backtest, axis: TimeAxis) -> list[Lane]:
    """Where there are too many lanes, the quietest share the last."""
    lanes = _spans(result)
    busiest = sorted(lanes, key=lambda key: (-_count(lanes[key], "missed", "caught"), -_count(lanes[key])))
    own = busiest if len(busiest) <= MAX_LANES else busiest[: MAX_LANES - 1]
    own = sorted(own, key=lambda key: (key[0], key[1] == NOVEL, key[1]))
    drawn = [_lane(name, device, [lanes[device, name]], axis) for device, name in own]
    if rest := busiest[len(own) :]:
        devices = len({device for device, _ in rest})
        where = f"{devices:,} devices" if devices > 1 else rest[0][0]
        drawn.append(_lane("all others", where, [lanes[key] for key in rest], axis))
    return drawn


def _spans(result: Backtest) -> dict[tuple[str, str], _Spans]:
    lanes: dict[tuple[str, str], _Spans] = defaultdict(lambda: {mark: [] for mark in get_args(Mark)})
    for fault in result.faults:
        label = fault.label
        mark: Mark = "caught" if fault.incidents else "missed"
        lanes[label.device, label.label][mark].append((label.start, label.end))
    false = {incident.id for incident in result.false_incidents}
    for incident in result.incidents:
        mark = "false" if incident.id in false else "incident"
        lanes[incident.device, incident.label][mark].append((incident.start, incident.end))
    return lanes


def _count(spans: _Spans, *marks: Mark) -> int:
    return sum(len(spans[mark]) for mark in marks or spans)


def _lane(name: str, device: str, lanes: list[_Spans], axis: TimeAxis) -> Lane:
    marks = {mark: axis.stretches([span for lane in lanes for span in lane[mark]]) for mark in get_args(Mark)}
    return Lane(name, device, marks)
