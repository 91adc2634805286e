"""What comes out of the pipeline."""

from typing import Literal

from msgspec import Struct

from rulesift_agent.core.readings import Series
from rulesift_agent.core.records import Alarms
from rulesift_rules.alarm import Alarm

Reason = Literal[
    "noise", "unmatched", "off", "unapproved", "real", "expired", "incident", "ceiling", "reminder"
]
"""`noise` suppresses an alarm. Each of the others says why one was kept."""


class Verdict(Struct, frozen=True, array_like=True, gc=False):
    reason: Reason
    rule: str | None = None  # the suppression that matched, even if it let the alarm pass
    count: int = 0  # `reminder`: alarms held back since the last one. `ceiling`: alarms this hour

    @property
    def kept(self) -> bool:
        return self.reason != "noise"

    @property
    def outcome(self) -> str:
        return "suppressed" if self.reason == "noise" else "kept"


class Judged(Struct, frozen=True, array_like=True):
    """One record of alarms with their verdicts. Alarms are numbered from 1 in arrival order."""

    alarms: Alarms
    verdicts: list[Verdict]
    first_number: int
    time: float  # the pipeline's clock
    rules_version: int


class Kept(Struct, frozen=True, gc=False):
    """An alarm on its way out."""

    id: str  # the same on every delivery
    alarm: Alarm
    verdict: Verdict


class Incident(Struct, frozen=True, kw_only=True):
    id: int  # from 1, in order of opening
    start: float
    end: float  # the end of the last matching window so far
    open: bool
    device: str
    interface: str
    label: str
    rule: str
    when: tuple[str, ...]  # the rule's conditions
    values: dict[str, float]  # the features in those conditions, when the rule first matched
    moved: dict[str, tuple[float, float]] = {}  # `novel`: the counters that moved, as (value, usual)

    @property
    def series(self) -> Series:
        return Series(self.device, self.interface)


class Outcome(Struct):
    judged: list[Judged] = []
    incidents: list[Incident] = []  # each that opened, grew or closed; a later entry replaces an earlier
