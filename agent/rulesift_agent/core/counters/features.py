"""The features of a recorded past, by the same path as live."""

from collections.abc import Iterable, Iterator

import numpy as np

from rulesift_agent.core.counters.memory import Floats, Plane
from rulesift_agent.core.counters.sheet import Sheet
from rulesift_agent.core.counters.windows import Windower
from rulesift_agent.core.history import History
from rulesift_agent.core.readings import Readings, Series
from rulesift_rules.features import needs_range


def sheets(blocks: Iterable[Readings], window: float, wanted: Iterable[str]) -> Iterator[tuple[Sheet, Sheet]]:
    """The devices' and the ports' sheets, oldest first, with the features to mine and those wanted."""
    windower, now = Windower.new(window, ranges=any(map(needs_range, wanted))), -np.inf
    for block in blocks:
        if len(block.time):
            windower.add(block)
            now = float(block.time.max())
            windower.rewind(now)
            yield from windower.close(now)
    if now > -np.inf:
        yield from windower.close(now + 3 * window)


def feature_values(
    history: History, series: Series, names: Iterable[str], start: float, end: float
) -> tuple[Floats, dict[str, Plane]]:
    """The start of each window in [start, end) in which the series was read, and the features there."""
    times: list[Floats] = [np.empty(0)]
    values = {name: [np.empty(0, np.float32)] for name in names}
    blocks = (block.of_series({series, Series(series.device)}) for block in history.readings([series.device]))
    for pair in sheets(blocks, history.window, values):
        sheet = pair[bool(series.interface)]
        time: Floats = np.arange(sheet.span.first, sheet.span.end, dtype=np.float64) * history.window
        if time[0] >= end:
            break
        if series in sheet.series:
            slot = sheet.series.index(series)
            rows = ~np.isnan(sheet.time[:, slot]) & (time + history.window > start) & (time < end)
            times.append(time[rows])
            for name, parts in values.items():
                parts.append(sheet.feature(name)[rows, slot])
    return np.concatenate(times), {name: np.concatenate(parts) for name, parts in values.items()}
