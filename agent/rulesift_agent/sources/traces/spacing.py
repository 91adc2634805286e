"""How often a trace's devices were polled, which sets the length of its windows."""

import math
from collections import Counter, defaultdict

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rulesift_agent.core.records import Settings

_USUAL_INTERVALS = (1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 300, 600, 900, 1800, 3600, 7200, 21600, 86400)
_JITTER = 0.05
_FEWEST_GAPS = 10  # of a device, for its own interval to count
_SLOWER = 1.5  # times the usual interval: past this, a device would leave many of its windows empty


class Spacing:
    def __init__(self) -> None:
        self._gaps: dict[int, Counter[float]] = defaultdict(Counter)  # seconds between readings, by device

    def add(self, devices: NDArray[np.int32], gaps: NDArray[np.float64]) -> None:
        frame = pl.DataFrame({"device": devices, "gap": pl.Series(gaps).round_sig_figs(3)})
        for device, gap, count in frame.group_by("device", "gap").len().iter_rows():
            self._gaps[device][gap] += count

    def intervals(self) -> tuple[float, float]:
        """The shortest interval in use, and the one that every device has a reading in."""
        if not self._gaps:
            return Settings().window, Settings().window
        everything: Counter[float] = Counter()
        for gaps in self._gaps.values():
            everything.update(gaps)
        usual = _interval(everything)
        own = [_interval(gaps) for gaps in self._gaps.values() if gaps.total() >= _FEWEST_GAPS]
        fastest, slowest = min(own, default=usual), max(own, default=usual)
        window = slowest if slowest > _SLOWER * usual else usual
        return fastest if _SLOWER * fastest < window else window, window


def _interval(counted: Counter[float]) -> float:
    """The median gap, as the interval that a poller was likely given."""
    gaps, counts = np.array(sorted(counted.items())).T
    median = float(gaps[np.searchsorted(counts.cumsum(), counts.sum() / 2)])
    nearest = min(_USUAL_INTERVALS, key=lambda interval: abs(median / interval - 1))
    if abs(median / nearest - 1) <= _JITTER:
        return float(nearest)
    # Up to two digits, since a window shorter than the spacing is often empty.
    step = 10.0 ** max(math.floor(math.log10(median)) - 1, 0 if median > 1 else -3)
    return round(math.ceil(0.99 * median / step) * step, 3)
