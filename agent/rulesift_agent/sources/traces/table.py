"""A table as people save it: any usual separator, perhaps with a title above its header. Or Parquet."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from gzip import GzipFile
from itertools import islice
from typing import BinaryIO, cast

import polars as pl
import polars.selectors as cs

from rulesift_agent.sources.formats.reader import MAX_LINE
from rulesift_agent.sources.traces.files import SHOWN, TraceFile
from rulesift_rules.errors import UserError

MAX_COLUMNS = 5000
LINE = "line"  # each frame's line numbers; its other columns are named by their position: "0", "1", …

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # lines
_CHUNK = 16 << 20  # characters
_END = "\x01"  # a last cell put on every line, because polars pads a short row without a word

Types = Mapping[str, type[pl.DataType]]


def squash(name: str) -> str:
    """What the spellings of a column's name have in common: `Src IP`, `src_ip` and `SRC-IP (v4)`."""
    return re.sub(r"\(.{0,20}\)|[\W_]", "", unicodedata.normalize("NFKC", name).lower())


class Table:
    def __init__(self, file: TraceFile, names: list[str], separator: str = ",", header_line: int = 0) -> None:
        if len(names) > MAX_COLUMNS:
            raise UserError(f"{file.path}: {len(names):,} columns, over the limit of {MAX_COLUMNS:,}")
        self.file = file
        self.separator = separator
        self.names = {str(position): name.strip() for position, name in enumerate(names)}
        self._header_line = header_line
        self._squashed = {column: squash(name) for column, name in self.names.items()}
        self._check("".join(names), header_line)

    def find(self, spellings: Collection[str]) -> str | None:
        """The column that goes by the earliest of these squashed names."""
        for spelling in spellings:
            found = [column for column, name in self._squashed.items() if name == spelling]
            if len(found) > 1:
                raise UserError(
                    f"{self.file.path}: two columns are called {self.names[found[0]]}; remove one"
                )
            if found:
                return found[0]
        return None

    def sample(self) -> pl.DataFrame:
        """The first rows, from which to tell how the table spells things."""
        rows = next(self.frames(chunk=_CHUNK >> 4, quiet=True), None)
        return self._frame([]) if rows is None else rows

    def frames(
        self, types: Types | None = None, *, pad: bool = True, quiet: bool = False, chunk: int = _CHUNK
    ) -> Iterator[pl.DataFrame]:
        """The rows that are not empty. A column is text, unless all its cells are plainly of the type asked for.

        A row with too few cells is padded, or else is a bad line.
        """
        bad = (lambda _line, _cause: None) if quiet else self.file.bad
        for first, text in self._chunks(chunk):
            frame = self._regular(text, first, types) if types else None
            if frame is None:
                frame = self._regular(text, first, {})
            if frame is None:
                frame = self._frame(list(self._row_by_row(text, first, pad, bad)))
            frame = frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
            yield frame.filter(pl.any_horizontal(pl.exclude(LINE).is_not_null()))

    def complain(self, frame: pl.DataFrame, wrong: Mapping[str, tuple[pl.Series, str]]) -> None:
        """Count the rows with a wrong cell. `wrong` gives, by column, which cells are and why."""
        wrong = {column: found for column, found in wrong.items() if found[0].any()}
        if not wrong:
            return
        rows = pl.select(pl.any_horizontal(cells for cells, _ in wrong.values())).to_series().arg_true()
        for row in rows[:SHOWN]:
            column, cause = next((column, cause) for column, (cells, cause) in wrong.items() if cells[row])
            cell = "" if frame[row, column] is None else str(frame[row, column])
            self.file.bad(frame[row, LINE], f"{self.names[column]}: {cell[:60]!r} {cause}")
        self.file.bad_lines += len(rows[SHOWN:])

    def _chunks(self, size: int) -> Iterator[tuple[int, str]]:
        """Whole rows, with the number of the first line."""
        line = self._header_line + 1
        with self.file.open() as stream, _text(stream) as reader:
            for _ in range(self._header_line):
                reader.readline()
            while text := reader.read(size):
                text += _rest_of_row(reader, text.count('"') if '"' in text else 0)
                self._check(text, line)
                yield line, text.rstrip("\n") + "\n"
                line += text.count("\n")

    def _check(self, text: str, line: int) -> None:
        if not text.isascii() and (byte := re.search("[\udc80-\udcff]", text)):
            line += text.count("\n", 0, byte.start())
            raise UserError(f"{self.file.path}, line {line}: not UTF-8 text; save the file as CSV UTF-8")
        start = 0
        while len(text) - start > MAX_LINE:
            if (end := text.rfind("\n", start, start + MAX_LINE + 1)) < 0:
                raise self.file.too_long(line + text.count("\n", 0, start))
            start = end + 1

    def _regular(self, text: str, first: int, types: Types) -> pl.DataFrame | None:
        """The fast way, if every line is one row with the header's number of cells."""
        if '"' in text and f'{self.separator} "' in text:
            return None
        marked = text.encode().replace(b"\n", f"{self.separator}{_END}\n".encode())
        schema = {column: types.get(column, pl.String) for column in self.names} | {_END: pl.String}
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_csv(marked, has_header=False, separator=self.separator, schema=schema)
            if frame[_END].eq(_END).sum() == len(frame) == text.count("\n"):
                return frame.drop(_END).with_row_index(LINE, first)
        return None

    def _row_by_row(
        self, text: str, first: int, pad: bool, bad: Callable[[int, str], None]
    ) -> Iterator[list[int | str]]:
        lines, width, at = text.split("\n"), len(self.names), 0
        while at < len(lines):
            rest = (lines[index] + "\n" for index in range(at, len(lines)))
            rows = csv.reader(rest, delimiter=self.separator, skipinitialspace=True, strict=True)
            start = at
            try:
                for cells in rows:
                    if "".join(cells[width:]).strip() or (len(cells) < width and not pad and any(cells)):
                        bad(first + at, f"{len(cells)} cells where the header has {width}")
                    else:
                        yield [first + at, *cells[:width], *[""] * (width - len(cells))]
                    at = start + rows.line_num
            except csv.Error:
                bad(first + at, "a quote is not closed where its cell ends")
                at += 1

    def _frame(self, rows: list[list[int | str]]) -> pl.DataFrame:
        return pl.DataFrame(rows, {LINE: pl.UInt32} | dict.fromkeys(self.names, pl.String), orient="row")


class ParquetTable(Table):
    """Its cells have their types already, and a line is a row."""

    def __init__(self, file: TraceFile) -> None:
        with file.open() as stream:
            self._source = file.document() if isinstance(stream, GzipFile) else file.path
        with _parquet_errors(file):
            super().__init__(file, self._scan().collect_schema().names())

    def frames(
        self, types: Types | None = None, *, pad: bool = True, quiet: bool = False, chunk: int = _CHUNK
    ) -> Iterator[pl.DataFrame]:
        rows = self._scan().select(pl.nth(int(column)).alias(column) for column in self.names)
        nested = (pl.lit(None, pl.String).alias(name) for name in cs.expand_selector(rows, cs.nested()))
        text = ~(cs.numeric() | cs.datetime() | cs.boolean() | cs.duration())
        rows = rows.with_columns(nested).with_columns(text.cast(pl.String).replace("", None))
        with _parquet_errors(self.file):
            yield from rows.with_row_index(LINE, 1).collect_batches(chunk_size=chunk // (8 * len(self.names)))

    def _scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self._source, glob=False)


@contextmanager
def _parquet_errors(file: TraceFile) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise UserError(f"{file.path}: a damaged Parquet file: {str(error).splitlines()[0]}") from None


def find_table(file: TraceFile, is_header: Callable[[set[str]], bool]) -> Table | None:
    """The table under the first line whose squashed cells pass for its header."""
    if file.head.startswith(b"PAR1"):
        return ParquetTable(file)
    with file.open() as stream, _text(stream) as reader:
        lines = islice(iter(lambda: reader.readline(MAX_LINE), ""), _HEADER_WITHIN)
        for number, line in enumerate(lines, 1):
            if len(line) == MAX_LINE:
                break
            for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
                with suppress(csv.Error):
                    names = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                    if len(names) > 1 and is_header(set(map(squash, names[: 2 * MAX_COLUMNS]))):
                        return Table(file, names, separator, number)
    return None


def _text(stream: io.BufferedIOBase) -> io.TextIOWrapper:
    return io.TextIOWrapper(cast(BinaryIO, stream), "utf-8-sig", "surrogateescape")


def _rest_of_row(reader: io.TextIOWrapper, quotes: int) -> str:
    """Up to the next line end that is outside quotes, or a line's length if a stray quote hides it."""
    rest, size = [], 0
    while size <= MAX_LINE and (line := reader.readline(MAX_LINE + 1)):
        rest.append(line)
        size, quotes = size + len(line), quotes + line.count('"')
        if quotes % 2 == 0:
            break
    return "".join(rest)
