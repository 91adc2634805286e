"""A table in Parquet. Its cells have their types already."""

from collections.abc import Iterator
from contextlib import contextmanager
from gzip import GzipFile

import polars as pl
import polars.selectors as cs

from rulesift_agent.sources.traces.files import TraceFile
from rulesift_agent.sources.traces.table import CHUNK, LINE, Table, Types
from rulesift_rules.errors import UserError

MAGIC = b"PAR1"


class ParquetTable(Table):
    def __init__(self, file: TraceFile) -> None:
        file.unit = "row"
        with file.open() as stream, _errors(file):
            source = file.document() if isinstance(stream, GzipFile) else file.path
            self._rows = pl.scan_parquet(source, glob=False)
            super().__init__(file, self._rows.collect_schema().names())

    def frames(
        self, types: Types | None = None, *, pad: bool = True, quiet: bool = False, chunk: int = CHUNK
    ) -> Iterator[pl.DataFrame]:
        rows = self._rows.select(pl.nth(int(column)).alias(column) for column in self.names)
        unusable = cs.expand_selector(rows, cs.nested() | cs.binary() | cs.duration())
        rows = rows.with_columns(pl.lit(None, pl.String).alias(column) for column in unusable)
        text = ~(cs.numeric() | cs.datetime() | cs.boolean())
        rows = rows.with_columns(text.cast(pl.String).replace("", None), cs.boolean().cast(pl.UInt8))
        length = chunk // (8 * len(self.names))
        with _errors(self.file):
            yield from rows.with_row_index(LINE, 1).collect_batches(chunk_size=length)


@contextmanager
def _errors(file: TraceFile) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise UserError(f"{file.path}: a damaged Parquet file: {str(error).splitlines()[0]}") from None
