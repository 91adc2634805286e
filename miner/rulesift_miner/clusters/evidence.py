"""What a cluster's alarms show: whether it may turn on by itself, and how loud it may get."""

import numpy as np
import polars as pl

from rulesift_miner.clusters.log import Log, Rows
from rulesift_rules.suppression import NoiseEvidence
from rulesift_rules.text import printable
from rulesift_rules.times import HOUR, iso

_LOW_SEVERITY = 3
_DAILY_ALARMS = 10
_DAYS = 2
_MIN_HOURS = 12
_SHARE_OF_HOURS = 0.25
_HEADROOM = 3  # the ceiling, as a multiple of the usual hourly peak
_BURST = 4  # an hour this many times louder than the upper quartile is not usual
_SAMPLES = 3
_MAX_TEXT = 200


def history_hours(alarms: pl.DataFrame) -> int:
    """How long the log is, not counting days without an alarm: one stray date must not stretch it."""
    hours = (alarms["time"] // HOUR).unique().drop_nans().to_numpy()
    return int(min(np.ptp(hours) + 1, 24 * len(np.unique(hours // 24))))


def doubts(log: Log, rows: Rows, history: int) -> list[str]:
    """Why these alarms are not steady background of low severity; nothing if they are."""
    hours, counts = log.hourly(rows)
    busy_days = int(
        (np.bincount(np.unique(hours // 24, return_inverse=True)[1], counts) >= _DAILY_ALARMS).sum()
    )
    needed = max(_MIN_HOURS, int(history * _SHARE_OF_HOURS))
    found = []
    if log.severity is None:
        found.append("its severity is unknown")
    elif log.severity < _LOW_SEVERITY:
        found.append(f"its severity is {log.severity}, which is not low")
    if busy_days < _DAYS:
        found.append(f"it had {_DAILY_ALARMS} or more alarms on {busy_days} of the {_DAYS} days needed")
    elif hours[-1] - hours[0] < 24:
        found.append("it lasted less than a day")
    if len(hours) < needed:
        found.append(f"it was seen in {len(hours)} of the {needed} hours needed")
    return found


def ceiling(log: Log, rows: Rows) -> int:
    """Bursts are left out of the usual peak, or an attack in the history would raise its own ceiling."""
    _, counts = log.hourly(rows)
    return _HEADROOM * int(counts[counts <= _BURST * busy_hour(counts)].max())


def busy_hour(counts: Rows) -> int:
    """The upper quartile of the hours that had an alarm."""
    return int(np.sort(counts)[3 * (len(counts) - 1) // 4])


def evidence(log: Log, rows: Rows, why: str) -> NoiseEvidence:
    hours, counts = log.hourly(rows)
    spread = np.unique(rows[np.linspace(0, len(rows) - 1, _SAMPLES).astype(int)])
    return NoiseEvidence(
        alarms=int(counts.sum()),
        days=len(np.unique(hours // 24)),
        hours=len(hours),
        why=why,
        title=printable(log.title[:_MAX_TEXT]),
        samples=tuple(_sample(log, row) for row in spread.tolist()),
    )


def _sample(log: Log, row: int) -> str:
    alarm = log.table.row(row, named=True)
    forms = {
        "proto": "{}",
        "src_ip": "from {}",
        "dest_ip": "to {}",
        "dest_port": "port {}",
        "sensor": "seen by {}",
    }
    words = [form.format(alarm[field]) for field, form in forms.items() if alarm[field] not in (None, "")]
    return printable(" ".join([iso(int(alarm["time"])), *words])[:_MAX_TEXT])
