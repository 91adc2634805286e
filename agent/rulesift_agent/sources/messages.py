"""Alarms out of messages, each of which is whole in itself: an MQTT payload, or a syslog message."""

import re
import time
from collections.abc import Iterable

from rulesift_agent.sources.formats.reader import MAX_LINE, AlarmReader
from rulesift_rules.alarm import Alarm

MAX_PAYLOAD = 4 * MAX_LINE

_INDENTED_JSON = re.compile(rb"\s*\{\s*\n")


def read_messages(reader: AlarmReader, messages: Iterable[bytes]) -> list[Alarm]:
    """A message may hold several lines. A record left unfinished ends with the last message."""
    lines = []
    for message in messages:
        if len(message) > MAX_PAYLOAD:
            lines.append(message)  # which the reader refuses as one over-long line
        elif _INDENTED_JSON.match(message):
            lines.append(message.translate(None, b"\r\n"))
        else:
            lines += message.rstrip(b"\r\n\0").split(b"\n")
    return reader.read(lines, now := time.time()) + reader.flush(now)
