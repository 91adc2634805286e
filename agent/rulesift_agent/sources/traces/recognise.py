"""Which format a file is in, told from its content alone."""

import re
from collections.abc import Iterator

import polars as pl

from rulesift_agent.config.reading import Reading
from rulesift_agent.sources.formats.fast import STAMP
from rulesift_agent.sources.formats.reader import AlarmReader
from rulesift_agent.sources.traces import parquet
from rulesift_agent.sources.traces.alarm_log import read_alarm_log
from rulesift_agent.sources.traces.alarm_table import SID, SIGNATURE, read_alarm_table
from rulesift_agent.sources.traces.columns import DEVICE, INTERFACE, TIME
from rulesift_agent.sources.traces.counter_table import read_counter_table
from rulesift_agent.sources.traces.delimited import find_table
from rulesift_agent.sources.traces.exports import grafana, prometheus, rrd, telegraf
from rulesift_agent.sources.traces.files import SkippableError, TraceFile
from rulesift_agent.sources.traces.table import Table

# JSON; and Zeek's and Snort's tables, whose headers would pass for an alarm table's
_LOG = re.compile(rf"\A\{{|^#fields\t|^{STAMP} ?, ?\d+,".encode(), re.MULTILINE)
_FORMS = "a counter table needs time and device, and an alarm table time and signature or sid"


def read_file(file: TraceFile, reading: Reading, alarms: AlarmReader) -> Iterator[pl.DataFrame]:
    """Frames of alarms, or of readings."""
    if file.head.startswith(parquet.MAGIC):
        return _read_table(parquet.ParquetTable(file), reading)
    if prometheus.START.match(file.head):
        return prometheus.read_prometheus(file)
    if rrd.START.match(file.head):
        return rrd.read_xport(file)
    if _LOG.search(file.head):
        return read_alarm_log(file, alarms)
    if table := find_table(file, _has_time_and_subject) or find_table(file, _looks_like_header):
        return _read_table(table, reading)
    if telegraf.is_line_protocol(file.head):
        return telegraf.read_line_protocol(file, reading)
    return read_alarm_log(file, alarms)


def _read_table(table: Table, reading: Reading) -> Iterator[pl.DataFrame]:
    if table.find(TIME):
        if table.find(SIGNATURE + SID):
            return read_alarm_table(table, reading)
        if not table.find(["srcip", "severity"]):
            if table.find(DEVICE):
                return read_counter_table(table, reading)
            if not table.find(INTERFACE):
                return grafana.read_grafana(table, reading)
    if table.find(["start"]) and table.find(["label"]):
        raise SkippableError(f"{table.file.path}: a labels file, which goes after --labels")
    names = ", ".join(list(table.names.values())[:8])
    raise SkippableError(f"{table.file.path}: its columns begin {names}; {_FORMS}")


def _has_time_and_subject(names: list[str]) -> bool:
    return not (set(names).isdisjoint(TIME) or set(names).isdisjoint(DEVICE + SIGNATURE + SID))


def _looks_like_header(names: list[str]) -> bool:
    return names[0] in TIME or not set(names).isdisjoint(("device", "signature"))
