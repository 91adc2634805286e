"""Which format a file is in, told from its content alone."""

from collections.abc import Iterator

import polars as pl

from rulesift_agent.config.reading import Reading
from rulesift_agent.sources.formats.reader import AlarmReader
from rulesift_agent.sources.traces.alarm_log import read_alarm_log
from rulesift_agent.sources.traces.alarm_table import SID, SIGNATURE, read_alarm_table
from rulesift_agent.sources.traces.columns import DEVICE, TIME
from rulesift_agent.sources.traces.counter_table import read_counter_table
from rulesift_agent.sources.traces.files import TraceFile
from rulesift_agent.sources.traces.table import find_table


def read_file(file: TraceFile, reading: Reading, alarms: AlarmReader) -> Iterator[pl.DataFrame]:
    """Frames of alarms, or of readings."""
    if not file.head.startswith((b"{", b"#separator")) and (table := find_table(file, _is_header)):
        if table.find(SIGNATURE + SID):
            return read_alarm_table(table, reading)
        if table.find(DEVICE):
            return read_counter_table(table, reading)
    return read_alarm_log(file, alarms)


def _is_header(names: set[str]) -> bool:
    return not names.isdisjoint(TIME)
