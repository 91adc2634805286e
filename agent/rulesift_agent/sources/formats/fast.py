"""The one-line alert that Snort and Suricata share: in a fast log, and as a syslog message."""

import re

from rulesift_agent.sources.formats.clock import Clock
from rulesift_agent.sources.formats.fields import endpoint, protocol, whole
from rulesift_rules.alarm import Alarm

STAMP = r"\d\d/\d\d(?:/\d\d|/\d{4})?-\d\d:\d\d:\d\d(?:\.\d+)?"
RULE = re.compile(r"\[(\d{1,10}):(\d{1,10}):\d{1,10}\]:? ")

BARE_RULE = re.compile(r"(\d{1,10}):(\d{1,10}):\d+")
_LINE = re.compile(rf"({STAMP}) +(?:\[\w+\] +)?\[\*\*\] +(?=\[\d)")  # the middle part is an action: [Drop]
_AFTER_MESSAGE = re.compile(
    r" \[(?:\*\*\]|Classification: |Priority: |Impact: )| \{[\w:-]{1,20}\} (?=\S* ->)"
)
_INTERFACE = re.compile(r"^<[\w.:@-]{1,40}> +")  # snort -I
_PRIORITY = re.compile(r"\[Priority: (\d{1,10})\]")
_PACKET = re.compile(r"\{([\w:/. -]{1,20})\} (\S*) ->(?: (\S*))?")


def read_fast(line: str, clock: Clock) -> Alarm | None:
    """None if the line is of another format."""
    start = _LINE.match(line)
    if not start:
        return None
    body = line[start.end() :]
    if "[**]" not in body:
        raise ValueError("the alert is cut short")
    engine = engine_of(start[1])
    return read_alert(body, clock.snort(start[1], "ymd" if is_snort3(body) else "mdy"), engine)


def engine_of(stamp: str) -> str:
    """Only Suricata writes the year in full."""
    return "suricata" if stamp.find("-") == len("09/05/2024") else "snort"


def is_snort3(body: str) -> bool:
    """Snort 3 puts the message in quotes, and unlike Snort 2 writes a year first."""
    return '" [**]' in body and ('] "' in body or '> "' in body)


def read_alert(body: str, time: float, engine: str) -> Alarm:
    """`[gid:sid:rev] message [Classification: …] [Priority: 2] {TCP} from:port -> to:port`"""
    rule = RULE.match(body)
    if not rule:
        raise ValueError("the alert has no [gid:sid:rev]")
    end = _AFTER_MESSAGE.search(body, rule.end() - 1)
    message, rest = (body[rule.end() : end.start()], body[end.start() :]) if end else (body[rule.end() :], "")
    message = _INTERFACE.sub("", message.strip())
    if message.startswith('"') and message.endswith('"'):
        message = message[1:-1]
    alarm = Alarm(time, message, engine, int(rule[1]), int(rule[2]), priority(rest))
    if packet := _PACKET.search(rest):
        set_packet(alarm, packet[1], packet[2], packet[3] or "", always_port=engine == "suricata")
    return alarm


def priority(text: str) -> int | None:
    """Snort gives a rule with no class the priority 0, which is no severity at all."""
    found = _PRIORITY.search(text)
    return (found and whole(found[1], "priority")) or None


def set_packet(alarm: Alarm, proto: str, source: str, destination: str, *, always_port: bool) -> None:
    alarm.proto = protocol(proto)
    alarm.src_ip, alarm.src_port = endpoint(source, alarm.proto, always_port=always_port)
    alarm.dest_ip, alarm.dest_port = endpoint(destination, alarm.proto, always_port=always_port)
