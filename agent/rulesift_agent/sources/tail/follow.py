"""Follows one file into the daemon."""

import asyncio
import time

from rulesift_agent.config.alarms import AlarmFile
from rulesift_agent.core.records import Alarms
from rulesift_agent.sources.health import SourceHealth
from rulesift_agent.sources.intake import Intake
from rulesift_agent.sources.tail.log import Log

POLL = 0.1  # seconds. Polling works where inotify does not, as on NFS.


async def follow_file(config: AlarmFile, intake: Intake, health: SourceHealth) -> None:
    name = f"file:{config.path}"
    saved = intake.cursor(name)
    log = Log(config, saved, health.gap)

    def step() -> Alarms | None:
        log.look(now := time.time())
        alarms = log.read(now)
        health.lag.set(log.unread)
        return alarms

    async def store(alarms: Alarms | None, cursor: bytes | None, problem: str) -> None:
        nonlocal saved
        record = alarms if alarms and alarms.items else None
        if cursor and (record or cursor != saved):
            await intake.commit(record, (name, cursor))
            saved = cursor
        health.saw(record.items if record else [])
        health.report(problem)

    try:
        while True:
            alarms = await asyncio.to_thread(step)
            while alarms and log.unread:  # behind, so parse each chunk while the one before it commits
                storing = store(alarms, log.cursor, log.problem)
                _, alarms = await asyncio.gather(storing, asyncio.to_thread(step))
            await store(alarms, log.cursor, log.problem)
            await asyncio.sleep(POLL)
    finally:
        log.close()
