"""From one row for each sample to one row for each series and time."""

import numpy as np
import polars as pl

from rulesift_agent.sources.traces.columns import is_count
from rulesift_agent.sources.traces.counter_table import numbers
from rulesift_agent.sources.traces.files import TraceFile
from rulesift_agent.sources.traces.table import MAX_COLUMNS
from rulesift_rules.errors import UserError

KEYS = ["time", "device", "interface"]
SAMPLE = {
    "time": pl.Float64,
    "device": pl.String,
    "interface": pl.String,
    "column": pl.String,
    "value": pl.String,
}

_PROCESSORS = pl.col("column").str.ends_with(":hrProcessorLoad")
_FEW_CHANGES = 5


def to_readings(samples: pl.DataFrame, where: str) -> pl.DataFrame:
    """Values come as text, so that a 64-bit counter stays exact."""
    if samples["column"].n_unique() > MAX_COLUMNS:
        raise UserError(f"{where}: more than the limit of {MAX_COLUMNS:,} variables")
    mean = pl.col("value").cast(pl.Float64, strict=False).mean().cast(pl.String)
    loads = samples.filter(_PROCESSORS).group_by(*KEYS, "column", maintain_order=True).agg(mean)
    samples = pl.concat([samples.filter(~_PROCESSORS), loads])
    rows = samples.pivot("column", index=KEYS, values="value", aggregate_function="last")
    return rows.with_columns(numbers(cells, cells.name, ".") for cells in rows.drop(KEYS))


def without_repeats(rows: pl.DataFrame, file: TraceFile) -> pl.DataFrame:
    """A range query gives each step the latest sample, so steps shorter than the scrapes repeat it.

    A repeat would read as a rate of zero. Steps are on whole seconds and scrapes are not, and a
    device is repeated if all its counters move together at every few steps.
    """
    counters = [name for name in rows.columns if is_count(name)]
    if not counters or rows.is_empty() or (rows["time"] % 1 != 0).any():
        return rows
    previous = pl.col(counters).shift().over("device", "interface")
    moved = pl.any_horizontal(pl.col(counters).ne_missing(previous))
    by_step = rows.sort("time").with_columns(moved=moved).group_by("device", "time", maintain_order=True)
    steps = by_step.agg(pl.col("moved").any())
    fresh = pl.concat(device.filter(_scraped(device["moved"])) for device in steps.partition_by("device"))
    if len(fresh) < len(steps):
        file.note("its steps repeat samples, which are dropped; `rulesift import` gets the exact ones")
    return rows.join(fresh, on=["device", "time"], how="semi", maintain_order="left")


def _scraped(moved: pl.Series) -> pl.Series:
    """The steps at which a device was scraped anew. It may have been idle at some."""
    changes = np.flatnonzero(moved.to_numpy())
    gaps = np.diff(changes[1:])
    if len(gaps) < _FEW_CHANGES:
        return pl.repeat(True, len(moved), eager=True)
    regular = gaps[np.abs(gaps - np.median(gaps)) <= 1]
    if len(regular) < 0.8 * len(gaps) or regular.mean() < 1.1:
        return pl.repeat(True, len(moved), eager=True)
    steps = np.arange(len(moved))
    since_change = steps - changes[np.searchsorted(changes, steps, "right") - 1]
    return pl.Series(since_change % int(np.ceil(regular.mean())) == 0)
