"""The header of a syslog line: RFC 5424, RFC 3164, or what a syslog daemon writes to a file."""

import re
from typing import NamedTuple

_ISO = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_BSD = r"[A-Z][a-z]{2} +\d\d? (?:\d{4} )?\d\d:\d\d:\d\d(?:\.\d+)?"
_PRIORITY = r"<\d{1,3}>"
_NAME = r"[^\s\[\]{}]{1,255}"

_RFC5424 = re.compile(
    rf"(?:{_PRIORITY})?1 (?:(?P<time>{_ISO})|-) (?P<host>\S+) (?P<program>\S+) \S+ \S+ "
    r'(?:-|(?:\[(?:[^"\]]|"(?:[^"\\]|\\.)*+")*+\])++)(?: \ufeff?|$)'
)
_RFC3164 = re.compile(
    rf"(?:(?:{_PRIORITY} ?)?(?P<time>{_ISO}|{_BSD}) +|{_PRIORITY})"
    rf"(?:(?P<host>{_NAME})(?<!:) +(?:(?P=host) +)?)?"  # some relays repeat the host
    r"(?:(?:\w+\.\w+|<\w+\.\w+>) +)?"  # BusyBox and FreeBSD can add facility.level
    rf"(?:(?P<program>{_NAME}?)(?:\[\d+\]:?|:)(?: +|$))?"
)


class Message(NamedTuple):
    time: str  # empty if the sender gave none
    host: str
    program: str  # in lower case
    text: str


def unwrap(line: str) -> Message | None:
    """None if the line is of another format."""
    header = _RFC5424.match(line) or _RFC3164.match(line)
    if not header:
        return None
    host, program = ((header[name] or "").strip("-") for name in ("host", "program"))
    text = line[header.end() :].removeprefix("@cee:").lstrip()
    return Message(header["time"] or "", host, program.lower(), text)
