"""A file of alarms in one of the formats that are also read live."""

import re
from collections.abc import Iterator

import msgspec
import polars as pl

from rulesift_agent.sources.formats.reader import AlarmReader
from rulesift_agent.sources.traces.alarm_table import to_frame
from rulesift_agent.sources.traces.files import SkippableError, TraceFile

_BATCH = 8192
_DOCUMENT = re.compile(rb"\[\s*\{|\{[ \t]*[\r\n]")  # JSON as an array, or spread over lines


def read_alarm_log(file: TraceFile, reader: AlarmReader) -> Iterator[pl.DataFrame]:
    written = file.path.stat().st_mtime
    reader.next_file()

    def read(first: int, lines: list[bytes]) -> pl.DataFrame:
        alarms = reader.read(lines, written)
        for index, cause in reader.bad:
            file.bad(first + index, cause)
        return to_frame(alarms)

    last = 0
    for first, lines in _items(file) if _DOCUMENT.match(file.head) else file.lines():
        yield read(first, lines)
        last = first + len(lines) - 1
    yield read(last, [b""])  # ends an alert of several lines


def _items(file: TraceFile) -> Iterator[tuple[int, list[bytes]]]:
    """The objects of a JSON document, as if each were a line."""
    data = file.document()
    try:
        if file.head.startswith(b"["):
            items = msgspec.json.decode(data, type=list[msgspec.Raw])
        else:
            items = msgspec.json.Decoder(msgspec.Raw).decode_lines(data)
    except (ValueError, RecursionError) as error:
        raise SkippableError(f"{file.path}: {error}") from None
    file.unit = "object"
    for start in range(0, len(items), _BATCH):
        yield start + 1, list(map(bytes, items[start : start + _BATCH]))
