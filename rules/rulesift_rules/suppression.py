"""Suppressions: regions of alarms that are routine noise."""

from typing import Self

from msgspec import Struct

from rulesift_rules.alarm import Alarm
from rulesift_rules.lifecycle import Origin, State
from rulesift_rules.taxonomy import Taxonomy


class Match(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One node from each tree. A field left out matches anything."""

    engine: str | None = None
    gid: int | None = None
    sid: int | None = None
    signature: str | None = None
    sensor: str | None = None
    src_ip: str | None = None
    src_port: int | str | None = None
    dest_ip: str | None = None
    dest_port: int | str | None = None
    proto: str | None = None
    time: str | None = None

    @classmethod
    def like(cls, alarm: Alarm) -> Self:
        """The region of an alarm and its repeats."""
        raise NotImplementedError

    def check(self, taxonomy: Taxonomy) -> None:
        """Raise ValueError if a field names no node of its tree."""


class NoiseEvidence(Struct, frozen=True, kw_only=True):
    alarms: int
    days: int
    hours: int
    why: str
    samples: tuple[str, ...] = ()


class Suppression(Struct, frozen=True, kw_only=True):
    id: str
    match: Match
    state: State = "proposed"
    origin: Origin = "operator"
    max_per_hour: int | None = None
    approved_by: str | None = None
    renewed: str | None = None  # when it was last mined or approved; a change restarts its lifetime
    evidence: NoiseEvidence | None = None

    def sentence(self) -> str:
        raise NotImplementedError
