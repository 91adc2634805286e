"""A file of alarms in one of the formats that are also read live."""

from collections.abc import Iterator

import polars as pl

from rulesift_agent.sources.formats.reader import AlarmReader
from rulesift_agent.sources.traces.alarm_table import to_frame
from rulesift_agent.sources.traces.files import TraceFile


def read_alarm_log(file: TraceFile, reader: AlarmReader) -> Iterator[pl.DataFrame]:
    written = file.path.stat().st_mtime
    reader.next_file()

    def read(first: int, lines: list[bytes]) -> pl.DataFrame:
        alarms = reader.read(lines, written)
        for index, cause in reader.bad:
            file.bad(first + index, cause)
        return to_frame(alarms)

    last = 0
    for first, lines in file.lines():
        yield read(first, lines)
        last = first + len(lines) - 1
    yield read(last, [b""])  # ends an alert of several lines
