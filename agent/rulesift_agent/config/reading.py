"""What a log or table may leave unsaid, and the user can say for it."""

from typing import Literal

from msgspec import Struct


class Reading(Struct, frozen=True, kw_only=True):
    timezone: str = "UTC"  # of times that name no zone
    year: int | None = None  # of times that name no year
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    severity: int | None = None  # of alarms whose format has none
    sensor: str = ""  # of alarms that name none
