"""What tables call their columns, and what a frame of readings calls them.

A frame of readings has `time`, `device`, `interface`, and a column `kind:name` for each variable.
"""

import re
import unicodedata
from collections.abc import Callable
from typing import cast

import polars as pl

from rulesift_agent.config.reading import Reading
from rulesift_agent.core.counters.mib import canonical, is_mib, kind_of
from rulesift_agent.core.readings import Kind
from rulesift_agent.sources.traces.table import Table, squash
from rulesift_agent.sources.traces.times import Times

# Squashed names, best first.
TIME = ("time", "timestamp", "datetime", "ts", "timeutc", "date")
DEVICE = ("device", "devicename", "host", "hostname", "agenthost", "instance", "target")
INTERFACE = ("interface", "interfacename", "ifname", "ifdescr", "port")


def variable(header: str) -> str:
    """One name for a header in any case, and written as words. Only camelCase is taken to be meant."""
    if is_mib(squash(header)) and "(" not in header:
        return canonical(squash(header))
    name = "_".join(header.split())
    return name if re.search("[a-z][A-Z]", name) else name.lower()


def column(name: str, *, rate: bool = False) -> str:
    return f"{'rate' if rate else kind_of(name)}:{name}"


def kind_and_name(column: str) -> tuple[Kind, str]:
    kind, _, name = column.partition(":")
    return cast(Kind, kind), name


def is_count(column: str) -> bool:
    return column.startswith("counter")


def text(frame: pl.DataFrame, column: str | None) -> pl.Series:
    """A column of names, empty where it or a cell is missing.

    Names that look alike are spelled alike, and the apostrophe that keeps one from being a formula goes.
    """
    if column is None:
        return pl.repeat("", len(frame), eager=True)
    return tidied(frame[column].cast(pl.String).fill_null(""), _plain_name)


def _plain_name(cell: str) -> str:
    name = unicodedata.normalize("NFC", cell).replace("\N{NO-BREAK SPACE}", " ").strip("\0")
    return name[1:] if name.startswith(("'=", "'+", "'-", "'@")) else name


def tidied(cells: pl.Series, tidy: Callable[[str], str]) -> pl.Series:
    """Names repeat, so each is tidied once."""
    changes = {cell: new for cell in cells.unique().to_list() if (new := tidy(cell)) != cell}
    return cells.replace(changes) if changes else cells


class TimeColumn:
    """A table's times, which may have their date in a column of its own."""

    def __init__(self, table: Table, reading: Reading, *, exact: bool) -> None:
        """`exact` makes a time in the hour that daylight saving repeats no time, and not the earlier."""
        self.column = table.find(TIME) or "0"
        date = table.find(["date"])
        self.columns = {self.column, date or self.column}
        self._date = date if date != self.column else None
        self._times = Times(
            str(table.file.path),
            reading,
            lambda: map(self._cells, table.frames(quiet=True)),
            "null" if exact else "earliest",
        )

    def seconds(self, frame: pl.DataFrame) -> pl.Series:
        return self._times.seconds(self._cells(frame))

    def _cells(self, frame: pl.DataFrame) -> pl.Series:
        cells = frame[self.column]
        if self._date is None or cells.dtype != pl.String:
            return cells
        clock_only = cells.str.contains(r"^\d\d?:").fill_null(False)
        return (text(frame, self._date) + " " + cells).zip_with(clock_only, cells)
