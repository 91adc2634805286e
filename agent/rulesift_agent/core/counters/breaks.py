"""Moments across which counters must not be subtracted: reboots, remapped ports, steps of the clock."""

import numpy as np

from rulesift_agent.core.counters.memory import Floats, Mask, Memory
from rulesift_agent.core.counters.rows import Rows, Trail

_TICKS = 100  # of sysUpTime, a second
_SLACK_SECONDS, _SLACK_SHARE = 1.0, 0.1  # by which a device's clock and ours may differ between two polls


def latest_breaks(rows: Rows, memory: Memory) -> Floats:
    """For each window and series, the time of the first reading after its latest break. NaN if none."""
    trail = Trail(rows, memory)
    broken = _restarted(trail, rows.gauge("sysUpTime"))
    for name in "ifIndex", "ifCounterDiscontinuityTime":
        values = rows.gauge(name)
        (previous,) = trail.before(~np.isnan(values), **{name: values})
        broken |= np.abs(values - previous) > 0
    remembered = memory.of("break", dtype=np.float64)
    latest: Floats = np.fmax(remembered, np.fmax.accumulate(rows.latest(broken)))
    remembered[:] = latest[-1]
    return latest


def _restarted(trail: Trail, uptime: Floats) -> Mask:
    """Where sysUpTime did not advance as our clock did: the device rebooted, or the clock was set."""
    known = ~np.isnan(uptime)
    previous, then = trail.before(known, uptime=uptime, time=trail.time)
    elapsed = trail.time - then
    advanced = (uptime - previous) % 2**32 / _TICKS  # it wraps after 497 days
    differs = np.abs(advanced - elapsed) > _SLACK_SECONDS + _SLACK_SHARE * np.abs(elapsed)
    # An uptime that is frozen, or in another unit, always differs. Then only a reboot means anything.
    (differed,) = trail.before(known, differed=differs)
    booted = (uptime < previous) | ((uptime > previous) & (uptime / _TICKS < elapsed))
    return np.asarray(differs & (booted | (~differed & (advanced > 0))))
