"""The `alarms` section: where live alarms come from."""

from pathlib import Path

from msgspec import Struct

from rulesift_agent.config.reading import Reading
from rulesift_agent.config.values import Port


class AlarmFile(Reading, frozen=True, kw_only=True):
    path: Path


class MqttSource(Reading, frozen=True, kw_only=True):
    host: str = "127.0.0.1"
    port: Port = 1883
    topics: tuple[str, ...] = ("ids/#",)


class AlarmSources(Struct, frozen=True, kw_only=True):
    files: tuple[AlarmFile, ...] = ()
    mqtt: MqttSource | None = None
