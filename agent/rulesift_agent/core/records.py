"""What goes into the pipeline. The journal holds these in arrival order; nothing else affects a result."""

from typing import Literal

from msgspec import Struct

from rulesift_agent.core.readings import Readings
from rulesift_rules.alarm import Alarm
from rulesift_rules.ruleset import RuleSet

SuppressionMode = Literal["auto", "review", "off"]


class Tick(Struct, frozen=True, array_like=True, tag="tick"):
    """The only record that moves the pipeline's clock, and so closes windows."""

    time: float


class PollFailed(Struct, frozen=True, array_like=True, tag="poll_failed"):
    time: float
    device: str
    reason: str


class Alarms(Struct, frozen=True, array_like=True, tag="alarms"):
    source: str  # a followed file's path, `mqtt`, `syslog` or `trace`
    items: list[Alarm]
    backlog: bool = False  # there before the very first start: learned from, and delivered to no one


class RulesChanged(Struct, frozen=True, array_like=True, tag="rules"):
    version: int
    rules: RuleSet


class Settings(Struct, frozen=True, array_like=True, tag="settings"):
    """The part of the config that affects results."""

    window: float = 30.0  # seconds
    suppression: SuppressionMode = "auto"
    addresses: dict[str, tuple[str, ...]] = {}  # by device: what alarms about it may call it


Record = Tick | Readings | PollFailed | Alarms | RulesChanged | Settings
