"""The times in alarm logs, which may name neither a zone nor a year."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from rulesift_agent.config.reading import DateOrder, Reading
from rulesift_rules.times import DAY

END_OF_TIME = 4_102_444_800  # the year 2100: a later time is a mistake

_AHEAD = 2 * DAY  # how far a wrong zone or clock may put a line in the future
_NEAR = timedelta(days=60)
_LEAP = "2000"  # stands in for a missing year, so that 29 February parses
_DATES = {"mdy": "%m/%d/%y", "dmy": "%d/%m/%y", "ymd": "%y/%m/%d"}

_strptime = lru_cache(maxsize=1024)(datetime.strptime)


def plausible(time: float) -> float:
    if not 0 <= time < END_OF_TIME:
        raise ValueError("the time is not between 1970 and 2100")
    return time


class Clock:
    """A time with no year gets the latest year that does not put it after `now`.

    But in a file, a line within two months of the line before stays beside it, so that a log is in
    one piece across New Year, and whenever it was copied.
    """

    def __init__(self, reading: Reading, live: bool) -> None:
        self.now = 0.0
        self._reading = reading
        self._live = live
        self._zone = ZoneInfo(reading.timezone) if reading.timezone else None if live else UTC
        self._previous: datetime | None = None

    def next_file(self) -> None:
        if self._reading.year is None:
            self._previous = None

    def seconds(self, moment: datetime) -> float:
        return plausible((moment if moment.tzinfo else moment.replace(tzinfo=self._zone)).timestamp())

    def iso(self, text: str) -> float:
        return self.seconds(datetime.fromisoformat(text))

    def syslog(self, text: str) -> float:
        """`Sep  5 16:05:26`, perhaps with a year before the time, or ISO 8601."""
        if text[0].isdigit():
            return self.iso(text)
        month, day, *year, time = text.split()
        date = _strptime(f"{month} {day} {year[0] if year else _LEAP}", "%b %d %Y")
        return self._at(date, time, has_year=bool(year))

    def snort(self, text: str, order: DateOrder = "mdy") -> float:
        """`09/05-16:05:26.123456`, with no year, or one of two or four digits."""
        day, _, time = text.strip().partition("-")
        if len(day) == len("09/05"):
            return self._at(_strptime(f"{day}/{_LEAP}", "%m/%d/%Y"), time, has_year=False)
        form = _DATES[self._reading.date_order or order] if len(day) == len("09/05/24") else "%m/%d/%Y"
        return self._at(_strptime(day, form), time, has_year=True)

    def _at(self, date: datetime, time: str, *, has_year: bool) -> float:
        moment = datetime.fromisoformat(f"{date.date()}T{time}").replace(tzinfo=self._zone)
        return self.seconds(moment if has_year else self._with_year(moment))

    def _with_year(self, moment: datetime) -> datetime:
        self._previous = self._near_previous(moment) or self._by_itself(moment)
        return self._previous

    def _near_previous(self, moment: datetime) -> datetime | None:
        previous = self._previous
        if previous is None or (self._live and self._reading.year is None):
            return None
        candidates = _in_years(moment, previous.year - 1, previous.year + 1)
        return next((candidate for candidate in candidates if abs(candidate - previous) < _NEAR), None)

    def _by_itself(self, moment: datetime) -> datetime:
        if self._reading.year:
            return moment.replace(year=self._previous.year if self._previous else self._reading.year)
        latest = datetime.fromtimestamp(self.now + _AHEAD, self._zone)
        past = _in_years(moment, latest.year - (8 if moment.day == 29 else 1), latest.year)
        return max(candidate for candidate in past if candidate <= latest)


def _in_years(moment: datetime, first: int, last: int) -> list[datetime]:
    moments = []
    for year in range(first, last + 1):
        with suppress(ValueError):  # 29 February
            moments.append(moment.replace(year=year))
    return moments
