"""Any mix of files and folders, read once and then offered as one history."""

import copy
import math
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Self

from rulesift_agent.config.reading import Reading
from rulesift_agent.core.history import History
from rulesift_agent.core.readings import Readings, Series
from rulesift_agent.sources.formats.reader import AlarmReader
from rulesift_agent.sources.traces.alarm_table import to_alarms
from rulesift_agent.sources.traces.counter_spool import CounterSpool
from rulesift_agent.sources.traces.files import NothingReadableError, TraceFile, files_in
from rulesift_agent.sources.traces.recognise import read_file
from rulesift_agent.sources.traces.spool import POSITION, Spool
from rulesift_rules.alarm import Alarm
from rulesift_rules.errors import UserError

_BATCH = 8192  # alarms
_GIVE_UP = 10_000  # bad lines, with not one good one


class Trace:
    """Entering it reads every file, and reports what was wrong with each through `warn`."""

    def __init__(self, paths: Iterable[Path], reading: Reading, warn: Callable[[str], None]) -> None:
        self.bad_lines = 0
        self._paths = list(paths)
        self._reading = reading
        self._warn = warn
        self._reader = AlarmReader(reading, live=False)
        self._before = math.inf

    def __enter__(self) -> Self:
        self._alarms, self._counters = Spool(), CounterSpool()
        try:
            self._load()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_error: object) -> None:
        self._alarms.close()
        self._counters.spool.close()

    @property
    def start(self) -> float:
        """The time of the first alarm or reading."""
        return min(self._alarms.start, self._counters.spool.start)

    @property
    def end(self) -> float:
        """The time of the last alarm or reading."""
        return max(self._alarms.end, self._counters.spool.end)

    @property
    def alarm_count(self) -> int:
        return self._alarms.rows

    @property
    def window(self) -> float:
        return self._counters.window

    def until(self, time: float) -> History:
        """What came before this time. It keeps the whole trace's window."""
        earlier = copy.copy(self)
        earlier._before = min(time, self._before)
        return earlier

    def series(self) -> dict[Series, tuple[float, float]]:
        return self._counters.spans(self._before)

    def readings(self, devices: Collection[str] | None = None) -> Iterator[Readings]:
        for block in self._counters.readings(self._before):
            chosen = block if devices is None else block.of_devices(devices)
            if len(chosen.time):
                yield chosen

    def alarms(self) -> Iterator[list[Alarm]]:
        """In input order."""
        for frame in self._alarms.as_added(self._before):
            yield from map(to_alarms, frame.iter_slices(_BATCH))

    def alarms_by_time(self) -> Iterator[tuple[list[int], list[Alarm]]]:
        """Oldest first, each with its position in the input, from 0."""
        for frame in self._alarms.by_time(self._before):
            for batch in frame.iter_slices(_BATCH):
                yield batch[POSITION].to_list(), to_alarms(batch)

    def _load(self) -> None:
        for path in self._paths:
            if not path.is_dir():
                self._load_file(path)
                continue
            for member in files_in(path):
                try:
                    self._load_file(member)
                except NothingReadableError as error:
                    self._warn(f"{error}; the file is passed over")
        self._alarms.flush()
        self._counters.spool.flush()
        if self.start > self.end:
            raise UserError(f"{', '.join(map(str, self._paths))}: no alarms and no counter readings")

    def _load_file(self, path: Path) -> None:
        file, rows = TraceFile(path, self._warn), 0
        for frame in read_file(file, self._reading, self._reader):
            rows += len(frame)
            if "device" in frame.columns:
                self._counters.add(frame, path)
            else:
                self._alarms.add(frame)
            if not rows and file.bad_lines >= _GIVE_UP:
                break
        if not rows and file.bad_lines:
            raise NothingReadableError(f"nothing readable in {file.complaints[0]}")
        for complaint in file.complaints:
            self._warn(complaint)
        if file.bad_lines > len(file.complaints):
            file.note(f"{file.bad_lines:,} bad lines in all")
        self.bad_lines += file.bad_lines
