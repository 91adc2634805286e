"""Moments across which counters must not be subtracted: reboots, remapped ports, steps of the clock."""

import numpy as np

from rulesift_agent.core.counters.rows import Floats, Mask, Rows

OWNER = "=breaks"

_TICKS = 100  # of sysUpTime, a second
_SLACK_SECONDS, _SLACK_SHARE = 1.0, 0.1  # by which a device's clock and ours may differ between two polls


def latest_breaks(rows: Rows) -> Floats:
    """For each window and series, the time of the first reading after its latest break. NaN if none."""
    broken = _restarted(rows) | _changed(rows, "ifIndex") | _changed(rows, "ifCounterDiscontinuityTime")
    latest, remembered = np.full(rows.shape, np.nan), rows.memory.of(OWNER, "latest", dtype=np.float64)
    latest[0] = remembered
    np.fmax.at(latest.reshape(-1), rows.cells[broken], rows.time[broken])
    latest = np.fmax.accumulate(latest)
    remembered[:] = latest[-1]
    return latest


def _changed(rows: Rows, name: str) -> Mask:
    values = rows.gauge(name)
    (previous,) = rows.before(~np.isnan(values), OWNER, **{name: values})
    return np.abs(values - previous) > 0


def _restarted(rows: Rows) -> Mask:
    """Where sysUpTime did not advance as our clock did: the device rebooted, or the clock was set."""
    uptime = rows.gauge("sysUpTime")
    known = ~np.isnan(uptime)
    previous, then = rows.before(known, OWNER, uptime=uptime, time=rows.time)
    elapsed = rows.time - then
    advanced = (uptime - previous) % 2**32 / _TICKS  # it wraps after 497 days
    differs = np.abs(advanced - elapsed) > _SLACK_SECONDS + _SLACK_SHARE * np.abs(elapsed)
    # An uptime that is frozen, or in another unit, always differs. Then only a fall means anything.
    (differed,) = rows.before(known, OWNER, differed=differs)
    booted = (uptime < previous) | ((uptime > previous) & (uptime / _TICKS < elapsed))
    return differs & (booted | (~differed & (advanced > 0)))
