"""The line of JSON that stands for a kept alarm."""

import msgspec
from msgspec import Raw, Struct, structs

from rulesift_agent.core.results import Kept
from rulesift_rules.alarm import UNREADABLE
from rulesift_rules.times import iso


class _Stamp(Struct, omit_defaults=True, gc=False):
    id: str
    rule: str | None = None  # a suppression that matched,
    reason: str | None = None  # and why the alarm passed all the same
    held_back: int | None = None


class _Stamped(Struct, gc=False):
    rulesift: Raw = Raw()


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(_Stamped).decode


def json_line(kept: Kept) -> bytes:
    """An alarm that came as JSON is unchanged, byte for byte. Any other is its fields and its raw text.

    Both end with the key `rulesift`, and have no newline.
    """
    alarm, verdict = kept.alarm, kept.verdict
    stamp = _Stamp(kept.id)
    if verdict.rule:
        held_back = verdict.count if verdict.reason == "reminder" else None
        stamp = _Stamp(kept.id, verdict.rule, verdict.reason, held_back)
    text = alarm.raw if alarm.raw.isascii() else alarm.raw.decode(errors="replace").encode()
    if alarm.engine != UNREADABLE and (original := _json_object(text)):
        return b'%b,"rulesift":%b}' % (original[:-1], _encode(stamp))
    return _encode(structs.asdict(alarm) | {"time": iso(alarm.time), "raw": text.decode(), "rulesift": stamp})


def _json_object(line: bytes) -> bytes | None:
    """The line without any syslog header before it, or the stamp of a rulesift upstream."""
    if (start := line.find(b"{")) < 0:
        return None
    text = line[start:].rstrip()
    try:
        if _decode(text).rulesift:
            fields = msgspec.json.decode(text, type=dict[str, Raw])
            del fields["rulesift"]
            text = _encode(fields)
    except (msgspec.DecodeError, RecursionError):
        return None
    return text if b":" in text else None
