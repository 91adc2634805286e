"""Tells a trace's real span from the few rows that a wrong clock has dated years away."""

from typing import NamedTuple

import polars as pl

from rulesift_rules.times import DAY

_APART = 30 * DAY
_SHARE = 0.01


class Extent(NamedTuple):
    start: float
    end: float
    rows: int


def by_day(times: pl.Series) -> list[Extent]:
    time = pl.col(times.name)
    days = times.to_frame().group_by(day=time // DAY).agg(start=time.min(), end=time.max(), rows=pl.len())
    return list(map(Extent._make, days.drop("day").iter_rows()))


def without_strays(days: list[Extent]) -> Extent:
    """Strays lie at either end, over a month from the rest, and are at most a hundredth of the rows."""
    first, *later = sorted(days)
    spells = [first]
    for day in later:
        if day.start - (last := spells[-1]).end > _APART:
            spells.append(day)
        else:
            spells[-1] = Extent(last.start, max(last.end, day.end), last.rows + day.rows)
    spare = _SHARE * sum(spell.rows for spell in spells)
    for side in (0, -1):
        while spells[side].rows <= spare:
            spare -= spells.pop(side).rows
    return Extent(spells[0].start, spells[-1].end, sum(spell.rows for spell in spells))
