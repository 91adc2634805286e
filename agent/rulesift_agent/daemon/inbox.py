"""The bounded queue between the sources and the writer."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge

from rulesift_agent.core.readings import Readings
from rulesift_agent.core.records import Alarms, Record
from rulesift_agent.daemon.waiting import Bell

CAPACITY = 64 << 20  # bytes

_BATCH = 4 << 20  # bytes to a commit; more would keep the first record of a batch waiting
_OVERHEAD = 400  # bytes of Python objects around an alarm or a column

log = logging.getLogger(__name__)


class Item(NamedTuple):
    record: Record | None
    cursor: tuple[str, bytes] | None
    size: int
    durable: asyncio.Event | None


class Inbox:
    """The sources' Intake. One that commits waits for each record in turn, and so cannot overfill it."""

    def __init__(
        self, cursors: dict[str, bytes], registry: CollectorRegistry, on_offer: Callable[[Record], None]
    ) -> None:
        self.arrival = Bell()
        self._cursors = cursors
        self._on_offer = on_offer
        self._items: deque[Item] = deque()
        self._size = 0  # of everything not yet durable
        self._dropping = False
        self._dropped = Counter(
            "rulesift_records_dropped",
            "Polls, and alarms that came by UDP, lost because the queue to the store was full.",
            ["kind"],
            registry=registry,
        )
        for kind in "alarms", "polls":
            self._dropped.labels(kind)
        fill = Gauge("rulesift_queue_fill_ratio", "How full the queue to the store is.", registry=registry)
        fill.set_function(lambda: self._size / CAPACITY)

    def __len__(self) -> int:
        return len(self._items)

    async def commit(self, record: Record | None, cursor: tuple[str, bytes] | None = None) -> None:
        self._put(Item(record, cursor, _size(record), durable := asyncio.Event()))
        await durable.wait()

    def offer(self, record: Record) -> None:
        self._on_offer(record)
        if self._size + (size := _size(record)) <= CAPACITY:
            self._put(Item(record, None, size, None))
            return
        kind, count = ("alarms", len(record.items)) if isinstance(record, Alarms) else ("polls", 1)
        self._dropped.labels(kind).inc(count)
        if not self._dropping:
            self._dropping = True
            log.error("the queue to the store is full: polls and UDP alarms are being dropped")

    def cursor(self, name: str) -> bytes | None:
        return self._cursors.get(name)

    def take(self) -> list[Item]:
        batch: list[Item] = []
        size = 0
        while self._items and size < _BATCH:
            batch.append(self._items.popleft())
            size += batch[-1].size
        return batch

    def settle(self, batch: list[Item]) -> None:
        """The batch is durable."""
        self._cursors.update(item.cursor for item in batch if item.cursor)
        for item in batch:
            self._size -= item.size
            if item.durable:
                item.durable.set()
        self._dropping &= bool(self._items)

    def _put(self, item: Item) -> None:
        self._items.append(item)
        self._size += item.size
        self.arrival.set()


def _size(record: Record | None) -> int:
    match record:
        case Alarms():
            return sum([len(alarm.raw) for alarm in record.items]) + _OVERHEAD * len(record.items)
        case Readings():
            return len(record.columns) * (9 * len(record.time) + _OVERHEAD)
    return _OVERHEAD
