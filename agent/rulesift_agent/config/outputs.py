"""The `outputs` and `metrics` sections."""

import re
from os.path import realpath
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field

from rulesift_agent.config.alarms import AlarmSources
from rulesift_agent.config.connection import Broker, Connection
from rulesift_agent.config.values import Listen, Secret


def _topic(text: str) -> str:
    if not text or set(text) & set("+#"):
        raise ValueError(f"{text!r} is not a topic to publish on; it cannot be empty, or hold + or #")
    return text


def _url(text: str) -> str:
    """No message here quotes the text, which may hold a password."""
    if "@" in text:
        raise ValueError("a URL is logged, so give the username and password under keys of their own")
    url = urlsplit(text)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or url.query or url.fragment:
        raise ValueError("not a server's URL; write it like http://127.0.0.1:9093")
    return text.rstrip("/").removesuffix("/api/v2/alerts")


class MqttOutput(Broker, frozen=True, kw_only=True):
    topic: Annotated[str, Meta(extra={"parse": _topic})] = "rulesift/kept"


class Alertmanager(Connection, frozen=True, kw_only=True):
    url: tuple[Annotated[str, Meta(extra={"parse": _url})], ...]  # every member of a cluster
    token: Secret | None = None
    alarms: bool = True  # false sends incidents only
    labels: dict[str, str] = field(default_factory=dict)  # added to every alert

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.url:
            raise ValueError("needs a url")
        if self.token and self.username:
            raise ValueError("give a token or a username, not both")
        if self.token and not re.fullmatch(r"[!-~]+", self.token.reveal()):
            raise ValueError("the token must be printable ASCII, with no spaces")
        for name in self.labels:
            if not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_]*", name):
                raise ValueError(f"{name!r} is not a label name; use letters, digits and underscores")


class Outputs(Struct, frozen=True, kw_only=True):
    file: Path | None = None  # None is kept.jsonl in the state folder
    mqtt: MqttOutput | None = None
    alertmanager: Alertmanager | None = None

    def refuse_loops(self, alarms: AlarmSources, kept_file: Path) -> None:
        """Raise ValueError if a kept alarm could come back in as a new one, for ever."""
        if any(realpath(file.path) == realpath(kept_file) for file in alarms.files):
            raise ValueError(f"outputs.file is {kept_file}, which alarms.files follows; write to another")
        if self.mqtt and alarms.mqtt:
            from paho.mqtt.client import topic_matches_sub  # slow to import, and every command loads a config

            # Hosts are not compared: one broker has many names, and two brokers may be bridged.
            for wanted in alarms.mqtt.topics:
                if topic_matches_sub(re.sub(r"^\$share/[^/]+/", "", wanted), self.mqtt.topic):
                    raise ValueError(
                        f"outputs.mqtt.topic is {self.mqtt.topic}, which {wanted} in alarms.mqtt.topics "
                        "would read back in; publish on another topic, or narrow that filter"
                    )
            if self.mqtt.client_id and self.mqtt.client_id == alarms.mqtt.client_id:
                raise ValueError("outputs.mqtt and alarms.mqtt have the same client_id; give each its own")


class Metrics(Struct, frozen=True, kw_only=True):
    listen: Listen = ("127.0.0.1", 19161)
