"""What a cluster's alarms show: whether it may turn on by itself, and how loud it may get."""

import numpy as np
from numpy.typing import NDArray

from rulesift_miner.clusters.cluster import Cluster
from rulesift_miner.clusters.log import Log
from rulesift_rules.suppression import NoiseEvidence
from rulesift_rules.text import printable
from rulesift_rules.times import iso

_LOW_SEVERITY = 3
_DAILY_ALARMS = 10
_DAYS = 2
_MIN_HOURS = 12
_SHARE_OF_HOURS = 0.25
_HEADROOM = 3  # the ceiling, as a multiple of the usual hourly peak
_BURST = 4  # an hour this many times louder than a busy one is not usual
_SAMPLES = 3
_MAX_TEXT = 200
_SAMPLE_WORDS = {
    "proto": "{}",
    "src_ip": "from {}",
    "dest_ip": "to {}",
    "dest_port": "port {}",
    "sensor": "seen by {}",
}


def doubts(cluster: Cluster) -> list[str]:
    """Why a cluster needs a person's approval; nothing if it is steady background of low severity."""
    severity = cluster.log.severity
    if severity is not None and severity >= _LOW_SEVERITY:
        return unsteadiness(cluster)
    return [
        f"its severity is {'unknown' if severity is None else f'{severity}, not low'}",
        *unsteadiness(cluster),
    ]


def unsteadiness(cluster: Cluster) -> list[str]:
    hours, counts = cluster.hourly
    daily = np.add.reduceat(counts, _day_starts(hours))
    needed = max(_MIN_HOURS, int(cluster.log.history_hours * _SHARE_OF_HOURS))
    found = []
    if (busy_days := int((daily >= _DAILY_ALARMS).sum())) < _DAYS:
        found.append(f"it had {_DAILY_ALARMS} or more alarms on {busy_days} of the {_DAYS} days needed")
    elif np.ptp(hours) < 24:
        found.append("it lasted less than a day")
    if len(hours) < needed:
        found.append(f"it was seen in {len(hours)} of the {needed} hours needed")
    return found


def ceiling(cluster: Cluster) -> int:
    """Bursts are left out of the usual peak, or an attack in the history would raise its own ceiling."""
    hours, counts = cluster.hourly
    peak = counts[counts <= _BURST * busy_hour(counts)].max()
    if unsteadiness(cluster):
        # Too few hours to tell a burst by. A usual peak is then one that two days reached.
        peak = min(peak, *np.sort(np.maximum.reduceat(counts, _day_starts(hours)))[-2:])
    return _HEADROOM * int(peak)


def _day_starts(hours: NDArray[np.int64]) -> NDArray[np.intp]:
    return np.unique(hours // 24, return_index=True)[1]


def busy_hour(counts: NDArray[np.int64]) -> int:
    """The upper quartile of the hours that had an alarm."""
    return int(np.sort(counts)[3 * (len(counts) - 1) // 4])


def evidence(cluster: Cluster, why: str) -> NoiseEvidence:
    hours, _ = cluster.hourly
    spread = np.unique(cluster.rows[np.linspace(0, len(cluster.rows) - 1, _SAMPLES).astype(int)])
    return NoiseEvidence(
        alarms=cluster.alarms,
        days=len(_day_starts(hours)),
        hours=len(hours),
        why=why,
        title=printable(cluster.log.title[:_MAX_TEXT]),
        samples=tuple(_sample(cluster.log, row) for row in spread.tolist()),
    )


def _sample(log: Log, row: int) -> str:
    alarm = log.table.row(row, named=True)
    words = [
        form.format(alarm[field]) for field, form in _SAMPLE_WORDS.items() if alarm[field] not in (None, "")
    ]
    return printable(" ".join([iso(int(alarm["time"])), *words])[:_MAX_TEXT])
