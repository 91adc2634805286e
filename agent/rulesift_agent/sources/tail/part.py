"""Reads one file of a log onward from its place."""

import os

from rulesift_agent.config.reading import Reading
from rulesift_agent.sources.formats.reader import MAX_LINE, AlarmReader
from rulesift_agent.sources.tail.rotation import HEAD, Member, Place
from rulesift_rules.alarm import Alarm

CHUNK = 4 << 20  # bytes; each chunk costs a commit, which is what limits catching up


class Part:
    """The place's offset is never past a line whose alarm has not been returned."""

    def __init__(self, place: Place, member: Member, reading: Reading, now: float) -> None:
        self.place, self.member = place, member
        self.last_growth = now
        self._reader = AlarmReader(reading, live=True)
        self._reader.read(place.header, now)
        self._position = member.text.seek(place.offset)
        self._rest = b""  # a half-written line, cut just past the length at which the reader refuses it
        self._end_of_lines = self._position
        self._held: list[int] = []  # the sizes of the lines of a record that the reader has not finished

    @property
    def in_backlog(self) -> bool:
        return self._position < self.place.backlog

    @property
    def unread(self) -> int:
        size = self.member.size if self.member.packed else os.fstat(self.member.stored.fileno()).st_size
        return max(0, size - self._position)

    def intact(self) -> bool:
        """False once the file has been truncated, even if it has grown again since."""
        if self.member.packed:
            return True
        descriptor = self.member.stored.fileno()
        head = os.pread(descriptor, HEAD, 0)
        if not head.startswith(self.place.head) or os.fstat(descriptor).st_size < self._position:
            return False
        self.place.head = head
        return True

    def read(self, now: float) -> list[Alarm] | None:
        """The alarms of the next chunk. None at the end of the file, or if it is no longer intact."""
        size = min(CHUNK, self.place.backlog - self._position) if self.in_backlog else CHUNK
        data = self.member.text.read(size)
        if not data or not self.intact():  # checked afterwards, so no truncation can come in between
            return None
        self.last_growth = now
        self._position += len(data)
        if not self._rest:
            data = data.lstrip(b"\0")  # the hole left by a writer that kept its offset through a truncation
        *lines, rest = data.split(b"\n")
        if lines:
            lines[0], self._rest = self._rest + lines[0], b""
            self._end_of_lines = self._position - len(rest)
        self._rest += rest[: MAX_LINE + 1 - len(self._rest)]
        return self._parse(lines, now)

    def flush(self, now: float) -> list[Alarm]:
        """Stop waiting for the remaining lines of a record."""
        self._held, self.place.offset = [], self._end_of_lines
        return self._reader.flush(now)

    def finish(self, now: float) -> list[Alarm]:
        """Nothing more will be written. A last line with no end may still be an alarm."""
        alarms = self._parse([self._rest] if self._rest else [], now) + self.flush(now)
        self.place.offset = self.member.size if self.member.packed else self._position
        return alarms

    def _parse(self, lines: list[bytes], now: float) -> list[Alarm]:
        alarms = self._reader.read(lines, now)
        pending = self._reader.pending
        self._held = (self._held + [len(line) + 1 for line in lines[-pending:]])[-pending:] if pending else []
        self.place.offset = self._end_of_lines - sum(self._held)
        self.place.header = list(self._reader.header)
        return alarms
