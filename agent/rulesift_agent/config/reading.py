"""What a log or table may leave unsaid, and the user can say for it."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from rulesift_rules.times import parse_zone

DateOrder = Literal["dmy", "mdy", "ymd"]


class Reading(Struct, frozen=True, kw_only=True):
    timezone: str | None = None  # of times that name no zone; None is UTC in a trace, this machine's live
    year: Annotated[int, Meta(ge=1970, le=2099)] | None = None  # of the first time that names no year
    date_order: DateOrder | None = None
    severity: Annotated[int, Meta(ge=1, le=255)] | None = None  # of alarms whose format has none
    sensor: str = ""  # of alarms that name none

    def __post_init__(self) -> None:
        parse_zone(self.timezone or "UTC")
