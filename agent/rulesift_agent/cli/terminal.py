"""How commands talk: results on standard output, progress and warnings on standard error."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import msgspec
from rich.console import Console
from rich.text import Text

from rulesift_rules.text import printable
from rulesift_rules.times import iso

_QUIET_SECONDS = 2.0  # between progress lines, where they cannot overwrite each other


def say(line: str = "") -> None:
    print(printable(line))


def warn(message: str) -> None:
    print(f"rulesift: {printable(message)}", file=sys.stderr)


def say_json(value: object) -> None:
    print(json.dumps(msgspec.json.decode(msgspec.json.encode(value)), indent=2))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> None:
    """Plain columns that are never cut or wrapped, so that an id can be copied and a line grepped."""
    cells = [[printable(str(cell)) for cell in row] for row in ([header] if header else []) + list(rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print(indent + "  ".join(map(str.ljust, row, widths)).rstrip())


def moment(time: float) -> str:
    return iso(int(time))


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    console = Console(stderr=True)
    if console.is_terminal:
        with console.status("") as status:
            yield lambda message: status.update(Text(printable(message)))
        return
    last, due = "", time.monotonic() + _QUIET_SECONDS

    def report(message: str) -> None:
        nonlocal last, due
        if message != last and time.monotonic() >= due:
            print(printable(message), file=sys.stderr, flush=True)
            last, due = message, time.monotonic() + _QUIET_SECONDS

    yield report
