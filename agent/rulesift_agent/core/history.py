"""The past that rules are learned from, whether it lies in a trace or in the state folder."""

from collections.abc import Collection, Iterator
from typing import Protocol

from msgspec import Struct

from rulesift_agent.core.readings import Readings, Series
from rulesift_rules.alarm import Alarm


class Label(Struct, frozen=True, order=True):
    """A person's name for the span [start, end). An empty interface means the whole device."""

    start: float
    end: float
    device: str
    interface: str
    label: str

    @property
    def series(self) -> Series:
        return Series(self.device, self.interface)


class History(Protocol):
    @property
    def window(self) -> float:
        """Seconds between readings."""

    def series(self) -> dict[Series, tuple[float, float]]:
        """The first and last time at which each series was read."""

    def readings(self, devices: Collection[str] | None = None) -> Iterator[Readings]:
        """Blocks of bounded size, oldest first. Each call starts from the beginning."""

    def alarms(self) -> Iterator[list[Alarm]]:
        """Batches of bounded size. Each call starts from the beginning."""
