"""The one writer: take a batch, step the pipeline, commit, and only then tell anyone.

The pipeline is touched by the writer's thread alone. It is never more than one batch ahead of the store:
a commit that fails is tried again as it stands, and meanwhile the sources that can wait are waiting.
"""

import asyncio
import logging
import time
from collections.abc import Callable

from prometheus_client import CollectorRegistry, Gauge

from rulesift_agent.core.records import Alarms, Record, Tick
from rulesift_agent.core.results import Outcome
from rulesift_agent.daemon.inbox import Inbox, Item
from rulesift_agent.daemon.waiting import Worker
from rulesift_agent.store.database import StoreError
from rulesift_agent.store.state import Store

_IDLE_TICK = 5.0  # seconds, or a quarter of a window if that is less
_RETRY = 1.0  # seconds

log = logging.getLogger(__name__)


class Writer:
    def __init__(
        self,
        store: Store,
        inbox: Inbox,
        worker: Worker,
        announce: Callable[[Outcome], None],
        registry: CollectorRegistry,
    ) -> None:
        self.pipeline = store.resume()
        self.problem = ""  # why commits are failing
        self._store = store
        self._inbox = inbox
        self._worker = worker
        self._announce = announce
        self._seq = store.journal.last_seq()  # of the last record that the pipeline has seen
        self._turn = asyncio.Lock()  # held while the pipeline is ahead of the store
        self._progress = time.monotonic()
        self._draining = False
        full = Gauge("rulesift_store_full", "1 while commits fail, as on a full disk.", registry=registry)
        full.set_function(lambda: bool(self.problem))

    async def run(self) -> None:
        """Returns, once `drain` has been called, when the inbox is empty."""
        next_tick = 0.0
        while self._inbox or not self._draining:
            if not self._inbox:
                await self._inbox.arrival.rung(next_tick - time.monotonic())
            batch = self._inbox.take()
            records = [item.record for item in batch if item.record and not _empty(item.record)]
            if records or time.monotonic() >= next_tick:
                records.insert(0, Tick(time.time()))
                next_tick = time.monotonic() + min(_IDLE_TICK, self.pipeline.settings.window / 4)
            if batch or records:
                async with self._turn:
                    outcome = await self._write(records, batch)
                self._inbox.settle(batch)
                self._announce(outcome)

    def drain(self) -> None:
        self._draining = True
        self._inbox.arrival.set()

    async def checkpoint(self) -> tuple[int, bytes]:
        """The `seq` of the last durable record, and the pipeline's state after it."""
        async with self._turn:
            return self._seq, await self._worker.do(self.pipeline.checkpoint)

    def stuck_for(self) -> float:
        """Seconds spent on one attempt. Retrying on a full disk does not count: no restart would help."""
        return time.monotonic() - self._progress if self._turn.locked() else 0.0

    async def _write(self, records: list[Record], batch: list[Item]) -> Outcome:
        entries = list(enumerate(records, self._seq + 1))
        cursors = dict(item.cursor for item in batch if item.cursor)
        self._seq += len(records)
        outcome: Outcome | None = None

        def attempt() -> Outcome:
            nonlocal outcome
            outcome = outcome or self.pipeline.step(records)
            self._store.commit(entries, outcome, cursors, self.pipeline.now)
            return outcome

        while True:
            self._progress = time.monotonic()
            try:
                committed = await self._worker.do(attempt)
            except StoreError as error:
                self._report(str(error))
                if self._draining:
                    raise
                await asyncio.sleep(_RETRY)
            else:
                self._report("")
                return committed

    def _report(self, problem: str) -> None:
        if problem and not self.problem:
            log.error("cannot write to the store, so files and MQTT wait: %s", problem)
        elif self.problem and not problem:
            log.info("the store takes writes again")
        self.problem = problem


def _empty(record: Record) -> bool:
    return isinstance(record, Alarms) and not record.items
