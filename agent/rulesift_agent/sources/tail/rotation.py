"""The files of a rotated log, and which of them is which.

Names shift at every rotation, inodes are reused, and a copy or a gzipped file has a new one. So a file is
known by its first bytes, and its inode only tells the original from a copy.
"""

import gzip
import os
import re
import stat
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple, Self

from msgspec import Struct

HEAD = 1024  # bytes

DAMAGED = (gzip.BadGzipFile, EOFError, zlib.error)


class Place(Struct, array_like=True, eq=False):
    """How far one file has been read."""

    inode: int
    head: bytes
    offset: int = 0  # always the start of a record
    backlog: int = 0  # the file's size at the very first start
    header: list[bytes] = []  # lines before the offset that later ones cannot be read without
    modified: int = 0
    live: bool = False  # it bore the log's own name when last seen

    @property
    def distinctive(self) -> bool:
        """Whether no other file would begin as this one does. Half a line is not enough."""
        return len(self.head) == HEAD or self.head.rfind(b"\n") >= 64

    def move_to(self, entry: "Entry", live: bool) -> None:
        self.inode, self.modified, self.live = entry.inode, entry.modified, live


class Entry(NamedTuple):
    name: str
    inode: int
    modified: int  # nanoseconds. Zero for the live file, whose growth is no news.
    numbered: bool  # named as logrotate and its like name an old log


def list_files(path: Path, inodes: Collection[int]) -> list[Entry]:
    """The regular files beside `path` that may have been it, then `path` itself."""
    numbered = re.compile(rf"{re.escape(path.name)}[._-]\d[\d._T:-]*(\.gz)?").fullmatch
    entries = []
    with os.scandir(path.parent) as folder:
        found = {item.name: item for item in folder}
    for name, item in sorted(found.items(), reverse=True):  # so log.2 is before log.1 if their times tie
        being_packed = name.endswith(".gz") and name.removesuffix(".gz") in found
        if name != path.name and not being_packed and (numbered(name) or item.inode() in inodes):
            with suppress(FileNotFoundError):
                if stat.S_ISREG((status := item.stat()).st_mode):
                    entries.append(Entry(name, status.st_ino, status.st_mtime_ns, bool(numbered(name))))
    entries.sort(key=lambda entry: entry.modified)
    with suppress(FileNotFoundError):
        if not stat.S_ISREG((status := path.stat()).st_mode):
            raise OSError(None, "not a regular file")
        entries.append(Entry(path.name, status.st_ino, 0, False))
    return entries


@dataclass(eq=False)
class Member:
    """One file of the log, open."""

    entry: Entry
    live: bool
    stored: BufferedIOBase
    text: BufferedIOBase  # `stored`, unpacked if it is gzipped
    head: bytes
    size: int  # of the text; gzip records it modulo 2**32

    @classmethod
    def open(cls, path: Path, entry: Entry) -> Self:
        stored = path.with_name(entry.name).open("rb")
        live = entry.name == path.name
        try:
            size = os.fstat(stored.fileno()).st_size
            if not live and entry.name.endswith(".gz"):
                size = int.from_bytes(os.pread(stored.fileno(), 4, max(0, size - 4)), "little")
                text = gzip.GzipFile(fileobj=stored)
                return cls(entry, live, stored, text, text.read(HEAD), size)
            return cls(entry, live, stored, stored, os.pread(stored.fileno(), HEAD, 0), size)
        except BaseException:
            stored.close()
            raise

    @property
    def packed(self) -> bool:
        return self.text is not self.stored

    def has_more(self, place: Place) -> bool:
        return self.size != place.offset % 2**32 if self.packed else self.size > place.offset

    def continues(self, place: Place) -> bool:
        return self.head.startswith(place.head) and self.size >= place.offset

    def is_copy(self, place: Place) -> bool:
        """A copy may be the shorter: a writer goes on between the copy and the truncation."""
        if self.live:
            return place.distinctive and self.continues(place)
        longer = place.distinctive and self.head.startswith(place.head)
        return longer or (bool(self.head) and place.head.startswith(self.head))


def _is_original(member: Member, place: Place) -> bool:
    known = place.distinctive or (bool(place.head) and (place.live or not member.live))
    return known and member.entry.inode == place.inode and member.continues(place)


def _was_empty(member: Member, place: Place) -> bool:
    return not place.head and member.entry.inode == place.inode and not member.packed


def recognise(places: list[Place], members: list[Member]) -> Iterator[tuple[Place, Member]]:
    """Pair places with the files that they are in now, on the best evidence first."""
    places, members = places[::-1], members[:]
    tests: list[Callable[[Member, Place], bool]] = [_is_original, Member.is_copy, _was_empty]
    for test in tests:
        for place in places[:]:
            if fits := [member for member in members if test(member, place)]:
                member = min(fits, key=lambda member: abs(member.size - place.offset))
                places.remove(place)
                members.remove(member)
                yield place, member
