"""The `alarms` section: where live alarms come from."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from rulesift_agent.config.connection import Broker
from rulesift_agent.config.reading import Reading
from rulesift_agent.config.values import Listen


def _topic_filter(text: str) -> str:
    if not text or not re.fullmatch(r"((\+|[^/+#]*)/)*(\+|#|[^/+#]*)", text):
        raise ValueError(f"{text!r} is not a topic filter; + stands for one whole level, and # for the last")
    return text


TopicFilter = Annotated[str, Meta(extra={"parse": _topic_filter})]


class AlarmFile(Reading, frozen=True, kw_only=True):
    path: Path


class MqttSource(Broker, frozen=True, kw_only=True):
    topics: tuple[TopicFilter, ...] = ("ids/#",)
    reading: Reading = Reading()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.topics:
            raise ValueError("needs at least one topic")


class SyslogSource(Reading, frozen=True, kw_only=True):
    listen: Listen
    protocol: Literal["udp", "tcp", "both"] = "both"


class AlarmSources(Struct, frozen=True, kw_only=True):
    files: tuple[AlarmFile, ...] = ()
    mqtt: MqttSource | None = None
    syslog: SyslogSource | None = None

    def __post_init__(self) -> None:
        for path, count in Counter(file.path for file in self.files).items():
            if count > 1:
                raise ValueError(f"{path} is listed {count} times; list each file once")
